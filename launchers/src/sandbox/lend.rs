//! Lends the host's programs to a sandbox whose root is an image: the CLI, its interpreter and this executable.
//!
//! What a sandbox usually sees of the host is below `/.host/fs`, so it hides nothing of the image and is not on
//! `PATH`. Each lent program is replaced there by its [`relocate`](super::relocate)d copy.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    Install, Layout, Mount, helper_path,
    relocate::{self, Dynamic, below},
    system,
};
use crate::{
    Failure, FailureKind, helper,
    image::{Image, paths, store::Held},
};

/// Holds each copy's libraries. It is short, because a copy has room for few letters.
const LENT: &str = "/.h";
const HOST_ROOT: &str = "/.host/fs";
/// Last on `PATH`.
const SPARES: &str = "/.host/bin";
/// The CLIs' own tools need these, so an image that lacks one gets the host's.
const SPARE_PROGRAMS: [&str; 3] = ["bash", "git", "rg"];
const CERTIFICATES: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];
const LDD: &str = "/usr/bin/ldd";
/// The host's bash warns at each start without it.
const LOCALE: &str = "/usr/lib/locale/C.utf8";
/// Debian's Node does not start without the modules here.
const NODE_MODULES: &str = "/usr/share/nodejs";

/// How to start a host's program in an image. Its copies stay on disk while this exists.
pub(crate) struct Lent {
    pub(crate) layout: Layout,
    pub(crate) program: PathBuf,
    /// They go before the program's own arguments.
    pub(crate) args: Vec<String>,
    /// The image's, with `SHELL` and a `PATH` that finds the spare programs.
    pub(crate) variables: BTreeMap<String, String>,
    _copies: Vec<Held>,
}

struct Lender<'a> {
    image: &'a Image,
    /// What is needed of the host, by the host's own paths.
    host: Layout,
    /// Each program's place in the sandbox, and its copy.
    copies: Vec<(PathBuf, Held)>,
    has_libnode: bool,
    has_repacked: bool,
}

impl Lent {
    /// It blocks, for a second or so when a large program is lent for the first time.
    pub(crate) fn new(image: &Image, install: &Install) -> Result<Self, Failure> {
        let (root, host_root) = (image.root(), Path::new(HOST_ROOT));
        let mut lender = Lender {
            image,
            host: system::programs(),
            copies: Vec::new(),
            has_libnode: false,
            has_repacked: false,
        };
        let mut layout = system::with_own_folders(Layout::default());
        layout.image = Some(root.clone());
        let (helper, helper_inside) = (helper::executable()?, helper_path(true)?);
        if !lender.lend(helper, helper_inside)? {
            layout.add(helper_inside, Mount::Read(helper.to_owned()));
        }
        let (program, args) = lender.lend_whole(install, host_root)?;

        let path = image.variables().get("PATH").map_or("", String::as_str);
        let find = |name: &str| {
            let folders = std::env::split_paths(path).chain(["/usr/bin".into(), "/bin".into()]);
            folders.map(|folder| folder.join(name)).find(|file| paths::exists(&root, file))
        };
        let mut shell = find("bash");
        for name in SPARE_PROGRAMS.into_iter().filter(|name| find(name).is_none()) {
            let Some(spare) = Install::find(Path::new(name)) else { continue };
            let (file, args) = lender.lend_whole(&spare, host_root)?;
            if args.is_empty() {
                let link = Path::new(SPARES).join(name);
                shell = shell.or((name == "bash").then(|| link.clone()));
                layout.add(link, Mount::Link(file));
            }
        }
        if let Some(shell) = shell.as_ref().filter(|_| !paths::exists(&root, "/bin/sh")) {
            layout.add("/bin/sh", Mount::Link(shell.clone()));
        }
        // Copilot cannot read its own loader's name, and would conclude from this file that it runs on musl.
        if lender.has_repacked && names_musl(&root, LDD) {
            layout.add(LDD, Mount::Link("/nonexistent".into()));
        }
        let lacks = |path: &&str| !paths::exists(&root, path);
        let certificates = CERTIFICATES.into_iter().filter(|_| CERTIFICATES.iter().all(lacks));
        let data = [(NODE_MODULES, lender.has_libnode), (LOCALE, find("bash").is_none())];
        let data = data.into_iter().filter_map(|(path, is_needed)| is_needed.then_some(path)).filter(lacks);
        for path in certificates.chain(data) {
            if let Ok(real) = fs::canonicalize(path) {
                layout.add(path, Mount::Read(real));
            }
        }

        for (path, mount) in lender.host.mounts() {
            let mount = if let Mount::Link(target) = mount
                && target.is_absolute()
            {
                Mount::Link(below(host_root, target))
            } else {
                mount.clone()
            };
            layout.add(below(host_root, path), mount);
        }
        for (number, (inside, copy)) in lender.copies.iter().enumerate() {
            layout.add(format!("{LENT}/{number}"), Mount::Read(copy.path().to_owned()));
            layout.add(inside, Mount::Read(copy.path().join(relocate::PROGRAM)));
        }
        let copies = lender.copies.into_iter().map(|(_, copy)| copy).collect();
        let mut variables = image.variables().clone();
        variables.insert("PATH".into(), format!("{path}:{SPARES}"));
        variables.insert("SHELL".into(), shell.unwrap_or("/bin/sh".into()).to_string_lossy().into_owned());
        Ok(Self { layout, program, args, variables, _copies: copies })
    }
}

impl Lender<'_> {
    /// Returns the command that starts it. A script's `#!` line is not left to the kernel, which would look in the image.
    fn lend_whole(&mut self, install: &Install, host_root: &Path) -> Result<(PathBuf, Vec<String>), Failure> {
        install.mount(&mut self.host);
        let (program, args) = install.command(|file| below(host_root, file));
        for file in install.executables() {
            self.lend(&file, &below(host_root, &file))?;
        }
        Ok((program, args))
    }

    /// Says whether it needs a copy.
    fn lend(&mut self, file: &Path, inside: &Path) -> Result<bool, Failure> {
        let Some(program) = Dynamic::read(file) else { return Ok(false) };
        if self.copies.iter().any(|(other, _)| other == inside) {
            return Ok(true);
        }
        let failed = |error: io::Error| {
            let name = file.file_name().unwrap_or_default().display();
            let reason = format!("the host's `{name}` could not be copied to run in the image: {error}");
            Failure::new(FailureKind::Environment, reason, "Check the space in the gateway's data folder.")
        };
        self.has_repacked |= program.is_repacked;
        let libraries = program.libraries().map_err(failed)?;
        libraries.values().for_each(|library| self.host.share(library));
        self.has_libnode |= libraries.keys().any(|name| name.as_encoded_bytes().starts_with(b"libnode.so"));
        let folder = format!("{LENT}/{}", self.copies.len());
        let copy = program.copy(&libraries, &folder, Path::new(HOST_ROOT), &self.image.programs);
        self.copies.push((inside.to_owned(), copy.map_err(failed)?));
        Ok(true)
    }
}

fn names_musl(root: &Path, file: &str) -> bool {
    let mut start = Vec::new();
    let _ = paths::resolve(root, Path::new(file))
        .and_then(File::open)
        .map(|it| it.take(2048).read_to_end(&mut start));
    String::from_utf8_lossy(&start).contains("musl")
}
