//! Which addresses a webhook may reach, so that a URL cannot be aimed at the service's own network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ip_network::{IpNetwork, Ipv4Network, Ipv6Network};
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

const URL_MAX: usize = 2_000;
const LOOKUP_WAIT: Duration = Duration::from_secs(2);
const REFUSAL: &str =
    "the address is not public; STOCKLOCK_WEBHOOK_ALLOW_NETWORKS can allow its network";

#[derive(Clone)]
pub struct Targets {
    allowed: Arc<[IpNetwork]>,
    allows_loopback: bool,
}

impl Targets {
    pub fn new(networks: &[String], allows_loopback: bool) -> anyhow::Result<Self> {
        let networks = networks.iter().map(|it| it.trim());
        let allowed = networks.filter(|it| !it.is_empty()).map(|network| {
            network.parse().with_context(|| {
                format!(
                    "STOCKLOCK_WEBHOOK_ALLOW_NETWORKS: {network} is not a network like 10.1.0.0/16"
                )
            })
        });
        Ok(Self {
            allowed: allowed.collect::<anyhow::Result<_>>()?,
            allows_loopback,
        })
    }

    fn allows(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        is_public(address)
            || (self.allows_loopback && address.is_loopback())
            || self.allowed.iter().any(|network| network.contains(address))
    }

    /// Checks all but a host's name, which the resolver checks at each connection.
    pub fn parse(&self, url: &str) -> Result<Url, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if !matches!(url.scheme(), "http" | "https") {
            Err("must start with https:// or http://".into())
        } else if url.as_str().len() > URL_MAX {
            Err(format!("must be at most {URL_MAX} characters long"))
        } else if !url.username().is_empty() || url.password().is_some() {
            Err("must not hold a user or password; check the signature instead".into())
        } else if host.parse().is_ok_and(|address| !self.allows(address)) {
            Err(REFUSAL.into())
        } else {
            Ok(url)
        }
    }

    /// For a new webhook. A name that does not resolve yet is accepted.
    pub async fn validate(&self, url: &str) -> Result<Url, String> {
        let url = self.parse(url)?;
        if let Some(name) = url.domain()
            && let Ok(Ok(found)) = tokio::time::timeout(LOOKUP_WAIT, self.look_up(name)).await
            && found.is_empty()
        {
            return Err(REFUSAL.into());
        }
        Ok(url)
    }

    async fn look_up(&self, name: &str) -> std::io::Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((name, 0)).await?;
        Ok(found.filter(|it| self.allows(it.ip())).collect())
    }
}

impl Resolve for Targets {
    fn resolve(&self, name: Name) -> Resolving {
        let targets = self.clone();
        Box::pin(async move {
            let found = targets.look_up(name.as_str()).await?;
            if found.is_empty() {
                return Err(REFUSAL.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => Ipv4Network::from(v4).is_global() && !v4.is_multicast(),
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 forwards to the IPv4 address in the last 32 bits.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from(v6.to_bits() as u32).into()),
            // Teredo and 6to4 are tunnels to IPv4 too.
            [0x2001, 0, ..] | [0x2002, ..] => false,
            [0x2000..=0x3fff, ..] => Ipv6Network::from(v6).is_global(),
            _ => false,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses only: nothing is resolved or connected to.
    fn admits(targets: &Targets, host: &str) -> bool {
        targets.parse(&format!("http://{host}/")).is_ok()
    }

    #[test]
    fn only_public_addresses_pass_however_they_are_spelled() {
        let targets = Targets::new(&[], false).unwrap();
        let refused = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 \
            192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::7f00:1] \
            [::ffff:127.0.0.1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [fd00::1] \
            [fe80::1] [ff0e::1]";
        for host in refused.split_whitespace() {
            assert!(!admits(&targets, host), "{host}");
        }
        for host in ["11.0.0.1", "[2600::1]", "[64:ff9b::b00:1]", "example.com"] {
            assert!(admits(&targets, host), "{host}");
        }
    }

    #[test]
    fn a_setting_or_dev_allows_its_own_network_and_no_other() {
        let listed = Targets::new(&["10.1.0.0/16".into()], false).unwrap();
        let dev = Targets::new(&[], true).unwrap();
        let hosts = ["10.1.2.3", "[::ffff:10.1.2.3]", "10.2.0.1", "127.0.0.1"];
        assert_eq!(
            hosts.map(|it| admits(&listed, it)),
            [true, true, false, false]
        );
        assert_eq!(
            hosts.map(|it| admits(&dev, it)),
            [false, false, false, true]
        );
        assert!(Targets::new(&["10.1".into()], false).is_err());
    }
}
