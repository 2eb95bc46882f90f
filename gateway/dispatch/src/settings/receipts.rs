//! What signs receipts. The key and the envelope are the caller's.

use async_trait::async_trait;

/// The `predicateType` of a receipt's in-toto statement.
pub const RECEIPT_PREDICATE_TYPE: &str = "urn:hopgate:receipt:v1";

/// Signs one receipt.
#[async_trait]
pub trait ReceiptSigner: Send + Sync {
    /// Returns once it has its key. [`ReceiptSigner::sign`] is called only after that.
    async fn ready(&self) {}

    /// Gives the DSSE envelope, as JSON, around an in-toto statement. It runs in a transaction, and must not wait.
    fn sign(&self, statement: &[u8]) -> Result<Vec<u8>, String>;
}
