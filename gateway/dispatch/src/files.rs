//! Removes folders that agents have written to.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

/// Removes a folder that an agent has had, also where it took away the right to write. A missing one is no fault.
pub(crate) fn remove_all(folder: &Path) -> std::io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            let mut locked = vec![folder.to_owned()];
            while let Some(next) = locked.pop() {
                fs::set_permissions(&next, fs::Permissions::from_mode(0o700))?;
                let inside = fs::read_dir(next)?
                    .flatten()
                    .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                locked.extend(inside.map(|entry| entry.path()));
            }
            fs::remove_dir_all(folder)
        }
        removed => removed,
    }
}
