//! What the signatures use from other crates, and a value of any type.

pub use std::{
    collections::{BTreeMap, HashMap},
    error::Error as StdError,
    fmt::{Debug, Display},
    hash::Hash,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

pub use secrecy::SecretString;
pub use serde::{Serialize, de::DeserializeOwned};
pub use serde_json::{Map, Value};
pub use url::Url;

pub fn any<T>() -> T {
    unreachable!("this module is never run")
}
