//! The text of the Dockerfile.

use std::path::Path;

use holodeck_core::agent::DeploymentProtocol;
use holodeck_core::{Project, read_text};
use serde_json::Value;

use super::needs::{Needs, Runtime, lock_of};

const DEFAULT_PORT: u16 = 8000;
const DEFAULT_PYTHON: &str = "3.13";
const HEAD: &str = "\
# Written by `holodeck deploy build`, which overwrites it. To add to the image, build on it.
# Tools come at their latest version, and the agent's packages at the versions that it lists.
# hadolint global ignore=DL3006,DL3008,DL3013,DL3016,DL3059";

pub(super) fn port(project: &Project) -> u16 {
    let deployment = project.agent.deployment.as_ref();
    deployment.and_then(|it| it.port).unwrap_or(DEFAULT_PORT)
}

/// HoloDeck comes from `holodeck_image`, or else from the build context.
pub(super) fn text(project: &Project, needs: &Needs<'_>, holodeck_image: Option<&str>) -> String {
    let has = |runtime| needs.runtimes.contains(&runtime);
    let (mut debian, mut npm) = (String::new(), String::new());
    for runtime in &needs.runtimes {
        match *runtime {
            Runtime::Debian(package) => debian.extend([" ", package]),
            Runtime::Npm(package) => npm.extend([" ", package]),
            _ => {}
        }
    }
    let mut lines = vec![HEAD.to_owned()];
    let mut add = |is_needed: bool, line: &str| lines.extend(is_needed.then(|| line.to_owned()));

    if let Some(image) = holodeck_image {
        add(true, &format!("FROM {image} AS program"));
    }
    add(has(Runtime::Node), "FROM node:24-trixie-slim AS node");
    let python = python_version(&needs.files.base);
    add(
        has(Runtime::Python),
        &format!("FROM python:{python}-slim-trixie"),
    );
    add(!has(Runtime::Python), "FROM debian:trixie-slim");
    add(
        true,
        &format!(
            "RUN apt-get update \\\n    \
             && apt-get install --yes --no-install-recommends ca-certificates curl tini{debian} \\\n    \
             && rm -rf /var/lib/apt/lists/* \\\n    \
             && useradd --uid 10001 --user-group --create-home holodeck \\\n    \
             && install -d -o holodeck -g holodeck /agent /home/holodeck/.cache"
        ),
    );
    add(has(Runtime::Node), "COPY --from=node /usr/local /usr/local");
    add(
        !npm.is_empty(),
        &format!("RUN npm install --global{npm} && npm cache clean --force"),
    );
    add(has(Runtime::Uv), "RUN pip install --no-cache-dir uv");
    let program = holodeck_image.map_or(
        "--chmod=755 holodeck",
        |_| "--from=program /usr/local/bin/holodeck",
    );
    add(true, &format!("COPY {program} /usr/local/bin/holodeck"));

    let in_image = |path: &Path| format!("/{}", needs.files.in_context(path));
    let folder = in_image(&needs.files.base);
    add(
        true,
        "\nCOPY --chown=10001:10001 agent /agent\nUSER 10001:10001\nENV HOME=/home/holodeck",
    );
    add(true, &format!("WORKDIR {}", word(&folder)));
    // A new volume gets the owner of the folder that it is mounted on, or else root.
    add(true, "RUN mkdir -p .holodeck");
    let venv = word(&format!("{folder}/.venv"));
    add(
        has(Runtime::Python),
        &format!(
            "RUN python -m venv .venv\nENV VIRTUAL_ENV={venv}\nENV PATH=\"$VIRTUAL_ENV/bin:$PATH\""
        ),
    );
    add(
        has(Runtime::Uv),
        "ENV UV_PROJECT_ENVIRONMENT=\"$VIRTUAL_ENV\" UV_NO_SYNC=1",
    );
    let source = needs.files.base.join("src");
    let has_source = needs.files.taken.iter().any(|it| it.starts_with(&source));
    // Where the project's own package would be, had it been installed.
    add(
        has(Runtime::Python) && has_source,
        &format!("ENV PYTHONPATH={}", word(&in_image(&source))),
    );
    for manifest in &needs.manifests {
        let parent = manifest.parent().unwrap_or(manifest);
        let (is_locked, is_node) = (
            lock_of(manifest).is_some(),
            manifest.ends_with("package.json"),
        );
        let (command, path) = match (is_node, is_locked) {
            (true, true) => ("npm ci --omit=dev --prefix", parent),
            (true, false) => ("npm install --omit=dev --prefix", parent),
            (false, true) => (
                "uv sync --frozen --inexact --no-cache --no-dev --no-install-project --project",
                parent,
            ),
            _ if manifest.ends_with("pyproject.toml") => {
                ("uv pip install --no-cache -r", &**manifest)
            }
            _ => ("pip install --no-cache-dir -r", &**manifest),
        };
        add(
            true,
            &format!("RUN {}", exec_form(command, &in_image(path))),
        );
    }

    let (port, agent) = (
        port(project),
        project
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
    );
    add(
        true,
        &format!("RUN {}", exec_form("holodeck validate --quiet", &agent)),
    );
    let protocol = match project.agent.deployment.as_ref().and_then(|it| it.protocol) {
        Some(DeploymentProtocol::Rest) => " --protocol rest",
        Some(DeploymentProtocol::AgUi) => " --protocol ag-ui",
        Some(DeploymentProtocol::Both) | None => "",
    };
    let check = exec_form(
        "curl --fail --silent --noproxy 127.0.0.1",
        &format!("http://127.0.0.1:{port}/health"),
    );
    let serve = exec_form(
        &format!("serve --host 0.0.0.0 --port {port}{protocol}"),
        &agent,
    );
    add(
        true,
        &format!(
            "\nEXPOSE {port}\n\
             # A first start may download a model and index the documents.\n\
             HEALTHCHECK --start-period=5m CMD {check}\n\
             # tini reaps what the tools leave behind.\n\
             ENTRYPOINT [\"tini\", \"--\", \"holodeck\"]\n\
             # This refuses to start without HOLODECK_SERVE_TOKEN.\n\
             CMD {serve}\n"
        ),
    );
    lines.join("\n")
}

/// The words of `command`, and then `last` as one word.
fn exec_form(command: &str, last: &str) -> String {
    let words = command
        .split(' ')
        .chain([last])
        .map(|word| Value::from(word).to_string());
    format!("[{}]", Vec::from_iter(words).join(", "))
}

/// A path for `WORKDIR` or `ENV`.
fn word(path: &str) -> String {
    match path
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-".contains(c))
    {
        true => path.to_owned(),
        false => Value::from(path).to_string().replace('$', "\\$"),
    }
}

fn python_version(folder: &Path) -> String {
    let text = read_text(&folder.join(".python-version")).unwrap_or_default();
    let minor = text
        .trim()
        .strip_prefix("3.")
        .and_then(|rest| rest.split('.').next());
    let minor = minor.and_then(|minor| minor.parse::<u8>().ok());
    // There is no such image of an earlier one.
    let minor = minor.map(|minor| minor.max(9));
    minor.map_or(DEFAULT_PYTHON.to_owned(), |minor| format!("3.{minor}"))
}
