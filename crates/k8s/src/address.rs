//! Addresses in a spec. The API server accepts leading zeros in them, and reads those as decimal.

use std::net::IpAddr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
struct Address(#[serde(deserialize_with = "one")] IpAddr);

fn one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IpAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    let unpadded = text.split_inclusive(['.', ':']).map(|group| {
        let digits = group.trim_end_matches(['.', ':']);
        let zeros = digits.len() - digits.trim_start_matches('0').len();
        &group[zeros.min(digits.len().saturating_sub(1))..]
    });
    unpadded.collect::<String>().parse().map_err(D::Error::custom)
}

pub fn optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<IpAddr>, D::Error> {
    one(deserializer).map(Some)
}

pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpAddr>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(|Address(address)| address).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn leading_zeros_are_read_as_the_api_server_reads_them() {
        let read = super::list(json!(["010.000.0.100", "00fd00::00000:1", "::ffff:01.2.3.4", "::"])).unwrap();
        assert_eq!(json!(read), json!(["10.0.0.100", "fd00::1", "::ffff:1.2.3.4", "::"]));
        assert!(super::list(json!(["10.0.0"])).is_err());
    }
}
