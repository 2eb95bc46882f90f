//! The commands for a Python project: with uv, Poetry or pip.

use super::{
    checkout::{FOR_TESTS, Project, is_python_package, python_requirements, toml_value},
    commands::{Recipe, quote},
};

/// Those of [`FOR_TESTS`] that are keys of this table in `pyproject.toml`.
fn for_tests(project: &Project, table: &[&str]) -> Vec<&'static str> {
    let table = toml_value(&project.read("pyproject.toml"), table);
    FOR_TESTS
        .into_iter()
        .filter(|name| table.as_ref().is_some_and(|table| table.get(name).is_some()))
        .collect()
}

fn extras(project: &Project) -> Vec<&'static str> {
    for_tests(project, &["project", "optional-dependencies"])
}

fn flags(flag: &str, values: &[&str]) -> String {
    values.iter().map(|value| format!(" {flag} {}", quote(value))).collect()
}

fn tool(name: &str) -> Option<String> {
    Some(format!(
        "{name} --version || {{ python3 -m venv /env/{name}; /env/{name}/bin/pip install {name}; \
         mkdir -p /env/bin; ln -s ../{name}/bin/{name} /env/bin; }}"
    ))
}

fn test_module(project: &Project, has_pytest: bool) -> String {
    let loose = ["tests", "test"].into_iter().find(|folder| {
        let prefix = format!("{folder}/");
        project.files().any(|file| file.starts_with(&prefix)) && !project.has(&(prefix + "__init__.py"))
    });
    match loose {
        _ if has_pytest => "pytest".into(),
        Some(folder) => format!("unittest discover -s {folder}"),
        None => "unittest discover".into(),
    }
}

fn locked_tests(project: &Project) -> String {
    test_module(project, project.lock.is_some_and(|lock| project.read(lock).contains("name = \"pytest\"")))
}

pub(super) fn uv(project: &Project) -> Recipe {
    let more =
        flags("--extra", &extras(project)) + &flags("--group", &for_tests(project, &["dependency-groups"]));
    let all = toml_value(&project.read("pyproject.toml"), &["tool", "uv", "workspace"])
        .map_or("", |_| " --all-packages");
    // `--locked` would refuse a lock file that was made with another mirror.
    let setup = vec![format!("uv sync --frozen{all}{more}")];
    Recipe {
        tool: tool("uv"),
        setup,
        check: Some(format!("uv run --no-sync python -m {}", locked_tests(project))),
    }
}

pub(super) fn poetry(project: &Project) -> Recipe {
    let extras = [extras(project), for_tests(project, &["tool", "poetry", "extras"])].concat();
    let groups = flags("--with", &for_tests(project, &["tool", "poetry", "group"]));
    let setup = vec![format!("poetry install --no-interaction{}{groups}", flags("--extras", &extras))];
    Recipe {
        tool: tool("poetry"),
        setup,
        check: Some(format!("poetry run python -m {}", locked_tests(project))),
    }
}

/// One project gets `/env` itself as its virtual environment, so that its programs are on `PATH`.
pub(super) fn pip(project: &Project, is_one_of_several: bool) -> Recipe {
    let (folder, python) = match is_one_of_several && !project.folder.is_empty() {
        true => {
            let folder = format!("/env/python/{}", project.folder);
            (quote(&folder), quote(&format!("{folder}/bin/python")))
        }
        false => ("/env".into(), "python".into()),
    };
    let (files, manifest) = (python_requirements(project), project.read("pyproject.toml"));
    let listed: String = files.iter().map(|file| project.read(file)).collect();
    let mut installs = Vec::from_iter(Some(flags("-r", &files)).filter(|flags| !flags.is_empty()));
    // With no lock, the extras are what says which packages the tests need.
    let extras = if files.is_empty() { extras(project) } else { Vec::new() };
    if is_python_package(project) {
        let package = if extras.is_empty() { ".".into() } else { format!(".[{}]", extras.join(",")) };
        // Apart from the files, which may demand a hash of everything in their command.
        installs.push(flags("-e", &[&package]));
    }
    let uses_pytest = [&listed, &manifest, &project.read("setup.cfg"), &project.read("tox.ini")]
        .iter()
        .any(|text| text.contains("pytest"))
        || project.files().any(|file| file.ends_with("conftest.py") || file == "pytest.ini");
    if uses_pytest && !listed.contains("pytest") {
        installs.push(" pytest".into());
    }
    let installs = installs.iter().map(|what| format!("{python} -m pip install{what}"));
    let setup = [format!("python3 -m venv {folder}")].into_iter().chain(installs).collect();
    Recipe { tool: None, setup, check: Some(format!("{python} -m {}", test_module(project, uses_pytest))) }
}
