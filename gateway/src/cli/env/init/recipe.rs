//! Chooses each project's set-up and test commands, and makes the file of them. It runs nothing.

use super::{
    checkout::{Manager, Project, toml_value},
    commands::{Recipe, quote},
    python,
};

/// The text of `.hopgate.toml`.
pub(super) fn file(projects: &[Project], notes: &mut Vec<String>) -> String {
    let (mut setup, mut checks) = (Vec::new(), Vec::new());
    let python_count = projects.iter().filter(|project| project.manager == Manager::Pip).count();
    for project in projects {
        let recipe = recipe(project, python_count > 1);
        let within = |commands: &[String]| match project.folder.as_str() {
            "" => commands.to_vec(),
            folder => vec![format!("(cd {} && {})", quote(&format!("./{folder}")), commands.join(" && "))],
        };
        setup.extend(recipe.tool.filter(|tool| !setup.contains(tool)));
        setup.extend(within(&recipe.setup));
        checks.extend(recipe.check.into_iter().flat_map(|check| within(&[check])));
    }
    if checks.is_empty() {
        notes.push(
            "no package.json has a `test` script, so the check fails until you add one or change `[check]`"
                .into(),
        );
        checks.push(format!("{} test", projects.first().map_or("npm", |project| project.manager.program())));
    }
    let lines = if setup.len() > 1 { setup.join("\n") + "\n" } else { setup.concat() };
    format!(
        "[environment]\n# Runs in /workspace whenever a lock file changes. Every turn starts from what it leaves.\n\
         setup = {}\n\n[check]\ncommand = {}\n",
        toml_edit::Value::from(lines),
        toml_edit::Value::from(checks.join(" && ")),
    )
}

fn recipe(project: &Project, has_several_pythons: bool) -> Recipe {
    let plain = |setup: &str, check: &str| Recipe {
        tool: None,
        setup: vec![setup.into()],
        check: Some(check.into()),
    };
    match project.manager {
        Manager::Npm | Manager::Pnpm | Manager::YarnClassic | Manager::YarnBerry => javascript(project),
        Manager::Uv => python::uv(project),
        Manager::Poetry => python::poetry(project),
        Manager::Pip => python::pip(project, has_several_pythons),
        Manager::Cargo => {
            let locked = if project.lock.is_some() { " --locked" } else { "" };
            let all = toml_value(&project.read("Cargo.toml"), &["workspace"]).map_or("", |_| " --workspace");
            plain(&format!("cargo fetch{locked}"), &format!("cargo test{locked}{all}"))
        }
        Manager::Go => plain("go mod download", "go test ./..."),
        // `dependency:go-offline` fails where one module needs another that is not yet built.
        Manager::Maven => plain("mvn --batch-mode -DskipTests test", "mvn --batch-mode test"),
    }
}

fn javascript(project: &Project) -> Recipe {
    let program = project.manager.program();
    let pinned = project.package_manager().filter(|(name, version)| name == program && is_version(version));
    let install = |unless: &str, package: &str, usual: &str| {
        let version = pinned.as_ref().map_or(usual, |(_, version)| version);
        Some(format!("{unless} || npm install --global --prefix /env {package}@{version}"))
    };
    let lock = project.lock.map(|lock| project.read(lock)).unwrap_or_default();
    let format_after = |key: &str| {
        let rest = lock.split_once(key)?.1.trim_start_matches(|letter: char| !letter.is_ascii_digit());
        rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u32>().ok()
    };
    let (tool, setup) = match project.manager {
        Manager::Pnpm => {
            let major = match format_after("lockfileVersion:") {
                Some(..=5) => "7",
                Some(6) => "8",
                _ => "10",
            };
            (install("pnpm --version", "pnpm", major), "pnpm install --frozen-lockfile")
        }
        Manager::YarnClassic => {
            (install("yarn --version | grep '^1'", "yarn", "1"), "yarn install --frozen-lockfile")
        }
        Manager::YarnBerry => {
            let major = if format_after("__metadata:").is_some_and(|format| format < 7) { "3" } else { "4" };
            (install("yarn --version | grep -v '^1'", "@yarnpkg/cli-dist", major), "yarn install --immutable")
        }
        Manager::Npm
        | Manager::Uv
        | Manager::Poetry
        | Manager::Pip
        | Manager::Cargo
        | Manager::Go
        | Manager::Maven => {
            (None, if project.lock.is_some() { "npm ci" } else { "npm install --no-package-lock" })
        }
    };
    let has_tests = project.manifest("/scripts/test").is_some_and(|test| !test.contains("no test specified"));
    Recipe { tool, setup: vec![setup.into()], check: has_tests.then(|| format!("{program} test")) }
}

fn is_version(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter))
}
