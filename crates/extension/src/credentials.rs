//! What the two authenticators share.

use std::{path::Path, time::Duration};

use pipespan_core::{StartError, config::Secret};

/// How old what was read from a file may be before it is read again.
pub(crate) const REREAD: Duration = Duration::from_secs(1);

pub(crate) fn read_file(path: &Path) -> Result<Secret, StartError> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| StartError::new(format_args!("{}: {error}", path.display())))?;
    Ok(Secret::from(&text[..]))
}
