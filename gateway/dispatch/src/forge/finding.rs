//! One line of the forge's part of `hopgate doctor`.

use hopgate_forge_mirror::ForgeError;

use crate::settings::ForgeSettings;

/// One thing that was checked.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ForgeCheck {
    /// What was checked, such as `webhook of acme/widgets`.
    pub subject: String,
    /// What was found.
    pub found: String,
    /// What to do about it. `None` if all is well, or for a warning.
    pub remedy: Option<String>,
    /// Whether it works for now, and `found` says what to see to.
    pub is_warning: bool,
}

impl ForgeCheck {
    pub(super) fn passed(subject: impl Into<String>, found: impl Into<String>) -> Self {
        Self { subject: subject.into(), found: found.into(), remedy: None, is_warning: false }
    }

    pub(super) fn warning(subject: impl Into<String>, found: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::passed(subject, found) }
    }

    pub(super) fn failed(
        subject: impl Into<String>,
        found: impl ToString,
        remedy: impl Into<String>,
    ) -> Self {
        Self { remedy: Some(remedy.into()), ..Self::passed(subject, found.to_string()) }
    }

    pub(super) fn refused(forge: &ForgeSettings, subject: impl Into<String>, error: &ForgeError) -> Self {
        Self::failed(subject, error, error.remedy_on(forge.kind, &forge.name))
    }
}
