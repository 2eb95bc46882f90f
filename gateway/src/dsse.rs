//! DSSE envelopes around in-toto statements, signed with ECDSA on P-256.
//!
//! A signature is in ASN.1 DER, as in-toto's own libraries have it. Reading is strict, so that no byte of an
//! envelope can be changed unnoticed.

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, UnparsedPublicKey},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use hopgate_dispatch::ReceiptSigner;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::SetOnce;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Signature {
    keyid: String,
    sig: String,
}

/// What is signed: DSSE's pre-authentication encoding.
fn pae(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

/// Signs with the gateway's key. Nodes agree on that through the ledger, so it comes just after dispatch has started.
#[derive(Default)]
pub(crate) struct Signer(SetOnce<(String, EcdsaKeyPair)>);

impl Signer {
    pub(crate) fn set_key(&self, id: &str, pkcs8: &[u8]) -> anyhow::Result<()> {
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, pkcs8)?;
        self.0.set((id.into(), key)).ok().context("the receipts' key is set already")
    }
}

#[async_trait]
impl ReceiptSigner for Signer {
    async fn ready(&self) {
        self.0.wait().await;
    }

    fn sign(&self, statement: &[u8]) -> Result<Vec<u8>, String> {
        let (id, key) = self.0.get().ok_or("the gateway has no key yet")?;
        let signature = key.sign(&SystemRandom::new(), &pae(statement)).map_err(|error| error.to_string())?;
        let envelope = Envelope {
            payload_type: PAYLOAD_TYPE.into(),
            payload: STANDARD.encode(statement),
            signatures: vec![Signature { keyid: id.clone(), sig: STANDARD.encode(signature) }],
        };
        serde_json::to_vec(&envelope).map_err(|error| error.to_string())
    }
}

/// The P-256 keys of a JSON Web Key Set, each with its id.
pub(crate) struct Keys(Vec<(String, Vec<u8>)>);

impl Keys {
    /// Keys of other kinds are passed over.
    pub(crate) fn parse(jwks: &str) -> anyhow::Result<Self> {
        let set: Value = serde_json::from_str(jwks).context("it is not JSON")?;
        let usable = |jwk: &Value| {
            let field = |name: &str| jwk.get(name)?.as_str();
            let [x, y] = ["x", "y"].map(|name| URL_SAFE_NO_PAD.decode(field(name)?).ok());
            // SEC 1's uncompressed point.
            let point = [vec![4], x?, y?].concat();
            (field("crv")? == "P-256").then_some((field("kid")?.to_owned(), point))
        };
        let keys = set.get("keys").and_then(Value::as_array).into_iter().flatten();
        let keys = Vec::from_iter(keys.filter_map(usable));
        ensure!(!keys.is_empty(), "it lists no P-256 key with a `kid` under `keys`");
        Ok(Self(keys))
    }

    /// The payload of an envelope that one of the keys has signed, and that key's id.
    pub(crate) fn open(&self, envelope: &str) -> anyhow::Result<(Vec<u8>, &str)> {
        let envelope: Envelope = serde_json::from_str(envelope).context("it is no DSSE envelope")?;
        ensure!(envelope.payload_type == PAYLOAD_TYPE, "its `payloadType` is not {PAYLOAD_TYPE}");
        let payload = STANDARD.decode(&envelope.payload).context("its `payload` is not base64")?;
        let (signed, mut is_known) = (pae(&payload), false);
        for (id, point) in &self.0 {
            let Some(signature) = envelope.signatures.iter().find(|signature| signature.keyid == *id) else {
                continue;
            };
            let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point);
            if STANDARD.decode(&signature.sig).is_ok_and(|signature| key.verify(&signed, &signature).is_ok())
            {
                return Ok((payload, id));
            }
            is_known = true;
        }
        ensure!(is_known, "none of these keys has signed it; use the key set of the gateway that made it");
        bail!("its signature does not hold, so it was changed after it was signed")
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::KeyPair;

    use super::*;

    #[test]
    fn no_byte_of_an_envelope_can_be_altered() {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
        let (keys, signer) =
            (Keys(vec![("k1".into(), key.public_key().as_ref().to_vec())]), Signer::default());
        signer.set_key("k1", key.to_pkcs8v1().unwrap().as_ref()).unwrap();
        // Its length leaves spare bits in the last digit of base64.
        let good = signer.sign(b"{\"a\":1}").unwrap();
        assert_eq!(keys.open(str::from_utf8(&good).unwrap()).unwrap(), (b"{\"a\":1}".to_vec(), "k1"));
        for at in 0..good.len() {
            let flips = (0..7).map(|bit| good[at] ^ (1 << bit));
            for other in flips.chain(*b"-_ =").filter(|other| *other != good[at]) {
                let mut altered = good.clone();
                altered[at] = other;
                let altered = String::from_utf8(altered).unwrap();
                assert!(keys.open(&altered).is_err(), "{altered}");
            }
        }
    }
}
