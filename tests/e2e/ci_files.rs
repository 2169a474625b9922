//! The files for CI systems: under their linters, and their scripts against the real binary.

use std::path::{Path, PathBuf};

use holodeck_core::{Environment, from_yaml};
use serde_json::Value;

use crate::repeats::{scripted, unsteady};
use crate::support::{HOLODECK, Run, Sandbox, peer, repository};

fn example(name: &str) -> PathBuf {
    repository().join("examples/ci").join(name)
}

#[test]
#[ignore = "needs actionlint; .ci/run runs it"]
fn every_workflow_passes_actionlint() {
    let actionlint = PathBuf::from(peer("HOLODECK_TEST_ACTIONLINT"));
    let text = std::fs::read_to_string(example("github-actions.yml")).unwrap();
    let sandbox = Sandbox::new().file("wrong.yml", text.replace("matrix.shard", "matrix.shart"));
    let lint = |file: &Path| {
        let mut command = sandbox.program(actionlint.to_str().unwrap());
        Run::from(
            command
                .arg("-shellcheck")
                .arg(actionlint.with_file_name("shellcheck"))
                .arg(file)
                .output()
                .unwrap(),
        )
    };
    let files = [".github", "crates"]
        .map(|folder| sandbox.files_in(repository().join(folder).to_str().unwrap()));
    let workflows = files.into_iter().flatten().filter(|file| {
        let name = file.strip_prefix(repository()).unwrap().to_str().unwrap();
        name.contains("workflow") && (name.ends_with(".yml") || name.ends_with(".yaml"))
    });
    for workflow in workflows.chain([example("github-actions.yml")]) {
        lint(&workflow).exits(0);
    }
    lint(Path::new("wrong.yml")).exits(1).says("shart");
}

/// actionlint holds a workflow to the inputs and outputs of an action that is in its repository.
#[test]
#[ignore = "needs actionlint; .ci/run runs it"]
fn the_workflow_of_init_fits_the_action() {
    let actionlint = PathBuf::from(peer("HOLODECK_TEST_ACTIONLINT"));
    let action = std::fs::read_to_string(repository().join("action.yml")).unwrap();
    let sandbox = Sandbox::new();
    sandbox.run("init --name a --llm openai").exits(0);
    let lint = |sandbox: &Sandbox| {
        let mut command = sandbox.program(actionlint.to_str().unwrap());
        Run::from(command.current_dir(sandbox.path("a")).output().unwrap())
    };
    let path = "a/.holodeck/action/action.yml";
    let sandbox = sandbox.file("a/.git/HEAD", "").file(path, &action);
    lint(&sandbox).exits(0);
    let sandbox = sandbox.file(path, action.replace("  recordings:", "  renamed:"));
    lint(&sandbox).exits(1).says("recordings");
}

#[test]
#[ignore = "needs kubernetes-validate; .ci/run runs it"]
fn the_jobs_fit_the_schemas_of_kubernetes() {
    let validator = PathBuf::from(peer("HOLODECK_TEST_KUBERNETES_VALIDATE"));
    let text = std::fs::read_to_string(example("kubernetes-shards.yaml")).unwrap();
    let sandbox = Sandbox::new().file(
        "wrong.yaml",
        text.replace("completionMode", "completionsMode"),
    );
    let validate = |file: &Path| {
        Run::from(
            sandbox
                .program(validator.to_str().unwrap())
                .arg("--strict")
                .arg(file)
                .output()
                .unwrap(),
        )
    };
    validate(&example("kubernetes-shards.yaml"))
        .exits(0)
        .says("job/agent-shards");
    validate(&example("kubernetes-merge.yaml"))
        .exits(0)
        .says("job/agent-merge");
    validate(Path::new("wrong.yaml"))
        .exits(1)
        .says("completionsMode");
}

/// The last document of an example.
fn document(name: &str) -> Value {
    let text = std::fs::read_to_string(example(name))
        .unwrap()
        .replace("${", "$${");
    from_yaml(
        text.rsplit("\n---\n").next().unwrap(),
        &Environment::default(),
    )
    .unwrap()
}

#[test]
fn the_workflows_use_nothing_that_github_retires() {
    // The first version of each that runs on Node.js 24. Plain `actions/cache` saves only on success.
    let oldest = [
        ("checkout", 5),
        ("setup-python", 6),
        ("cache/restore", 5),
        ("cache/save", 5),
        ("upload-artifact", 6),
        ("download-artifact", 7),
    ];
    for file in [
        ".github/workflows/release.yml",
        "action.yml",
        "crates/holodeck-cli/templates/workflow.yml",
        "examples/ci/github-actions.yml",
    ] {
        let text = std::fs::read_to_string(repository().join(file)).unwrap();
        assert!(
            text.contains("uses: actions/") && !text.contains("ubuntu-22"),
            "{file}"
        );
        for action in text
            .lines()
            .filter_map(|line| Some(line.split_once("uses: actions/")?.1))
        {
            let (name, version) = action.split_once("@v").unwrap();
            let version: u32 = version.parse().unwrap();
            assert!(
                oldest.iter().any(|it| it.0 == name && it.1 <= version),
                "{file}: {action}"
            );
        }
        assert_eq!(
            text.contains("cache/restore"),
            text.contains("cache/save"),
            "{file}"
        );
    }
}

#[test]
fn the_workflow_of_init_saves_its_cache_after_a_failed_case() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    let text = sandbox.read("my-agent/.github/workflows/holodeck.yml");
    let workflow: Value = from_yaml(&text.replace("${", "$${"), &Environment::default()).unwrap();
    let steps = workflow["jobs"]["test"]["steps"].as_array().unwrap();
    let step = |action: &str| {
        let is_it = |step: &&Value| step["uses"].as_str().is_some_and(|it| it.contains(action));
        steps.iter().find(is_it).unwrap()
    };
    assert!(
        step("cache/save")["if"]
            .as_str()
            .unwrap()
            .contains("!cancelled()")
    );
    assert_eq!(
        step("cache/save")["with"]["path"],
        step("cache/restore")["with"]["path"]
    );
}

#[test]
fn the_user_of_the_image_can_write_to_the_jobs_volume() {
    let image = std::fs::read_to_string(repository().join("Dockerfile")).unwrap();
    for name in ["kubernetes-shards.yaml", "kubernetes-merge.yaml"] {
        let pod = &document(name)["spec"]["template"]["spec"]["securityContext"];
        let user = format!("\nUSER {}:{}\n", pod["runAsUser"], pod["fsGroup"]);
        assert!(image.contains(&user), "{name}: {user}");
    }
}

/// Has the binary as `tools/holodeck`, and on the path. One of its cases is flaky.
#[cfg(unix)]
fn project(model: &holodeck_testkit::ModelServer) -> Sandbox {
    let sandbox = scripted(model, "a:P b:PPFPP c:P");
    let tools = sandbox.path("tools");
    std::fs::create_dir(&tools).unwrap();
    std::os::unix::fs::symlink(HOLODECK, tools.join("holodeck")).unwrap();
    sandbox
        .env(
            "PATH",
            format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()),
        )
        .env("SHARDS", "4")
}

#[cfg(unix)]
#[test]
fn the_workflows_scripts_leave_the_verdict_to_the_merge() {
    let model = unsteady();
    let sandbox = project(&model).env("GITHUB_STEP_SUMMARY", "summary.md");
    let workflow = document("github-actions.yml");
    let step = |job: &str, name: &str, shard: usize| {
        let step = workflow["jobs"][job]["steps"]
            .as_array()
            .unwrap()
            .iter()
            .find(|step| step["name"] == name)
            .unwrap();
        let mut bash = sandbox.program("bash");
        Run::from(
            bash.args(["-ec", step["run"].as_str().unwrap()])
                .env("SHARD", shard.to_string())
                .output()
                .unwrap(),
        )
    };
    step("shard", "Run the shard", 5).exits(1);
    for shard in 1..=4 {
        step("verdict", "Merge the shards", 0).exits(2);
        step("shard", "Run the shard", shard).exits(0);
    }
    step("verdict", "Merge the shards", 0)
        .exits(1)
        .says("2/3 passed");
    std::fs::rename(sandbox.path("run.json"), sandbox.path("baseline.json")).unwrap();
    step("verdict", "Merge the shards", 0).exits(0);
    step("verdict", "Show the comparison", 0).exits(0);
    assert!(sandbox.read("summary.md").contains("No significant change"));
}

#[cfg(unix)]
#[test]
fn the_jobs_scripts_leave_the_verdict_to_the_merge() {
    let model = unsteady();
    let sandbox = project(&model).env("REPORTS", "reports");
    let pod = |name: &str, index: usize| {
        let job = document(name);
        let script = job["spec"]["template"]["spec"]["containers"][0]["command"][2]
            .as_str()
            .unwrap();
        let mut sh = sandbox.program("sh");
        Run::from(
            sh.args(["-c", script])
                .env("JOB_COMPLETION_INDEX", index.to_string())
                .output()
                .unwrap(),
        )
    };
    for index in 0..4 {
        pod("kubernetes-shards.yaml", index).exits(0);
    }
    pod("kubernetes-merge.yaml", 0).exits(1).says("2/3 passed");
}
