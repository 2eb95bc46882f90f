//! What Debian's servers and browser expect outside `/usr`, for a sandbox that has an environment.

use std::path::Path;

use super::{Layout, Mount};

/// Chromium's own sandbox needs a user namespace, which ours refuses.
const CHROMIUM_FLAGS: &str = "export CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n";

pub(crate) fn provide(layout: &mut Layout) {
    // Links, so that what is written there counts as memory, like all of `/tmp`.
    for path in ["/var/tmp", "/var/run/postgresql"] {
        if !layout.uses(Path::new(path)) {
            layout.add(path, Mount::Link("/tmp".into()));
        }
    }
    if Path::new("/etc/fonts").exists() {
        layout.share(Path::new("/etc/fonts"));
    }
    layout.add("/etc/chromium.d/hopgate", Mount::File(CHROMIUM_FLAGS));
}
