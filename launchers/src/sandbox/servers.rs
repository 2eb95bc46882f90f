//! What Debian's servers and browser expect outside `/usr`, for a sandbox that has an environment.

use std::path::Path;

use super::{Layout, Mount};
use crate::image::paths;

/// Chromium's own sandbox needs a user namespace, which ours refuses.
const CHROMIUM_FLAGS: &str = "export CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n";

pub(crate) fn provide(layout: &mut Layout) {
    // Links, so that what is written there counts as memory, like all of `/tmp`.
    for path in ["/var/tmp", "/var/run/postgresql", "/run/postgresql"] {
        if !layout.uses(Path::new(path)) {
            layout.add(path, Mount::Link("/tmp".into()));
        }
    }
    if layout.image.is_none() && Path::new("/etc/fonts").exists() {
        layout.share(Path::new("/etc/fonts"));
    }
    if layout.image.as_ref().is_none_or(|image| paths::exists(image, "/etc/chromium.d")) {
        layout.add("/etc/chromium.d/hopgate", Mount::File(CHROMIUM_FLAGS));
    }
}
