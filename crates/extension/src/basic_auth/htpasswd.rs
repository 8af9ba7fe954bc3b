//! `user:hash` lines, as Apache's `htpasswd` writes them.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use parking_lot::Mutex;
use pipespan_net::auth::same;
use sha1::Sha1;
use sha2::Sha256;
use tokio::sync::Semaphore;

/// Hashing time grows with the password, which a stranger chooses.
const LONGEST_PASSWORD: usize = 1024;

pub(super) struct Users(HashMap<String, String>);

impl Users {
    /// Reads several texts. A later line for a user replaces an earlier one.
    pub(super) fn parse(texts: &[&str]) -> Result<Users, String> {
        let mut users = HashMap::new();
        let lines = texts.iter().flat_map(|text| text.lines().map(str::trim).zip(1..));
        for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
            let entry = line.split_once(':').filter(|(user, hash)| !user.is_empty() && !hash.is_empty());
            let (user, hash) = entry
                .ok_or(format!("htpasswd line {number} is not `user:password`; is a variable unset?"))?;
            // Taken for a plain password, such a hash would itself let its reader in.
            if ["$1$", "$5$", "$6$", "$y$", "$argon2", "{SSHA}", "{CRYPT}"]
                .iter()
                .any(|kind| hash.starts_with(kind))
            {
                return Err(format!(
                    "htpasswd line {number} has a kind of hash that pipespan lacks; use `htpasswd -B`"
                ));
            }
            users.insert(user.into(), hash.into());
        }
        if users.is_empty() { Err("htpasswd has no users".into()) } else { Ok(Users(users)) }
    }
}

/// Checks passwords. bcrypt is slow on purpose, so it runs one at a time, and once for each right password.
pub(super) struct Verifier {
    turn: std::sync::Arc<Semaphore>,
    /// For each user, a digest of the hash and password that last matched.
    known: Mutex<HashMap<String, [u8; 32]>>,
}

impl Default for Verifier {
    fn default() -> Verifier {
        Verifier { turn: Semaphore::new(1).into(), known: Mutex::default() }
    }
}

impl Verifier {
    pub(super) async fn verify(&self, users: &Users, user: &str, password: &str) -> bool {
        let Some(hash) = users.0.get(user).filter(|_| password.len() <= LONGEST_PASSWORD).cloned() else {
            return false;
        };
        let proof: [u8; 32] = Sha256::digest(format!("{hash}\0{password}")).into();
        if self.known.lock().get(user).is_some_and(|known| same(known, proof)) {
            return true;
        }
        let (password, turn) = (password.to_owned(), self.turn.clone().acquire_owned().await);
        let is_right =
            tokio::task::spawn_blocking(move || (matches(&hash, &password), turn).0).await.unwrap_or(false);
        if is_right {
            self.known.lock().insert(user.into(), proof);
        }
        is_right
    }
}

fn matches(hash: &str, password: &str) -> bool {
    if ["$2a$", "$2b$", "$2x$", "$2y$"].iter().any(|kind| hash.starts_with(kind)) {
        bcrypt::verify(password, hash).unwrap_or(false)
    } else if let Some(digest) = hash.strip_prefix("{SHA}") {
        same(digest, BASE64_STANDARD.encode(Sha1::digest(password)))
    } else if let Some(rest) = hash.strip_prefix("$apr1$") {
        rest.split_once('$')
            .is_some_and(|(salt, digest)| same(digest, apr1(password.as_bytes(), salt.as_bytes())))
    } else {
        same(hash, password)
    }
}

/// Apache's MD5 scheme, which is `htpasswd`'s default and in no maintained crate.
fn apr1(password: &[u8], salt: &[u8]) -> Vec<u8> {
    let md5 = |parts: &[&[u8]]| Md5::digest(parts.concat());
    let filler: Vec<u8> = md5(&[password, salt, password]).into_iter().cycle().take(password.len()).collect();
    let length_bits = std::iter::successors(Some(password.len()), |n| Some(n >> 1)).take_while(|n| *n > 0);
    let tail: Vec<u8> = length_bits.map(|n| if n & 1 == 1 { 0 } else { password[0] }).collect();
    let mut digest = md5(&[password, b"$apr1$", salt, &filler, &tail]);
    for round in 0..1000 {
        let (first, last) = if round % 2 == 1 { (password, &digest[..]) } else { (&digest[..], password) };
        digest = md5(&[
            first,
            if round % 3 > 0 { salt } else { b"" },
            if round % 7 > 0 { password } else { b"" },
            last,
        ]);
    }
    const DIGITS: &[u8] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let order = [12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11];
    let number = u128::from_le_bytes(order.map(|at| digest[at]));
    (0..22).map(|place| DIGITS[(number >> (6 * place)) as usize & 63]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_kind_of_entry_takes_its_password_and_no_other() {
        let bcrypt = bcrypt::hash("open sesame", 4).unwrap();
        // The apr1 and SHA entries were made with `openssl passwd -apr1` and `openssl sha1`.
        let text = format!(
            "# users\r\nplain:open sesame\r\nbcrypt:{bcrypt}\r\napr1:$apr1$pipespan$qpr3xNOTdyuKrnjCGaHRD/\r\nsha:{{SHA}}W8r/fyL/UzygmbNAjq2HbA67qac=\r\n"
        );
        let (users, verifier) = (Users::parse(&[&text]).unwrap(), Verifier::default());
        for user in ["plain", "bcrypt", "apr1", "sha"] {
            assert!(verifier.verify(&users, user, "open sesame").await, "{user}");
            assert!(!verifier.verify(&users, user, "open sesam").await, "{user}");
        }
        assert!(!verifier.verify(&users, "bcrypt", &bcrypt).await);
    }

    #[test]
    fn an_entry_with_no_password_or_an_unknown_hash_is_refused() {
        assert!(Users::parse(&["ci:"]).is_err() && Users::parse(&["ci:$6$salt$hash"]).is_err());
    }
}
