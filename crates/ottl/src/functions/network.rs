//! IP addresses.

use std::{borrow::Cow, net::IpAddr};

use super::{
    Argument, Function,
    Kind::{Networks, Text},
    pure,
};
use crate::{
    error::{Fault, Outcome},
    value::Val,
};

pub(super) static ALL: &[Function] = &[pure("IsInCIDR", &[("target", Text), ("networks", Networks)], |a| {
    let Ok(address) = a.text(0)?.parse::<IpAddr>() else { return Ok(false.into()) };
    let networks = match &a.all[1] {
        Argument::Networks(networks) => Cow::from(networks),
        _ => Network::list(a.get(1)?)?.into(),
    };
    Ok(networks.iter().any(|network| network.contains(address.to_canonical())).into())
})];

#[derive(Clone)]
pub(crate) struct Network {
    address: IpAddr,
    /// How many bits at the end tell its hosts apart.
    host_bits: u32,
}

impl Network {
    pub(super) fn list(list: Val<'_>) -> Outcome<Vec<Network>> {
        let invalid = Fault::Invalid("expected networks such as \"10.0.0.0/8\"");
        list.list()?.iter().map(|item| Network::parse(&Val::of_any(item).text()?).ok_or(invalid)).collect()
    }

    fn parse(text: &str) -> Option<Network> {
        let (address, prefix) = text.split_once('/')?;
        let address: IpAddr = address.parse().ok()?;
        let host_bits = if address.is_ipv4() { 32u32 } else { 128 }.checked_sub(prefix.parse().ok()?)?;
        Some(Network { address: if host_bits <= 32 { address.to_canonical() } else { address }, host_bits })
    }

    fn contains(&self, address: IpAddr) -> bool {
        let differences = match (self.address, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).into(),
            (IpAddr::V6(a), IpAddr::V6(b)) => a.to_bits() ^ b.to_bits(),
            _ => return false,
        };
        differences.checked_shr(self.host_bits).unwrap_or(0) == 0
    }
}
