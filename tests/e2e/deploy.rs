//! `holodeck deploy build`. No test builds an image: they serve the agent from the build context.

mod runtimes;
mod secrets;

use holodeck_testkit::ModelServer;
use serde_json::{Value, json};

use crate::listening::Listening;
use crate::support::{Run, Sandbox, caller, echo, free_port, http_client, repository};

const OUT: &str = ".holodeck/deploy";

fn files(sandbox: &Sandbox, folder: &str) -> String {
    let root = sandbox.path(folder);
    let all = sandbox.files_in(folder);
    let names = all
        .iter()
        .map(|path| path.strip_prefix(&root).unwrap().to_str().unwrap());
    Vec::from_iter(names).join(" ")
}

fn dockerfile(sandbox: &Sandbox) -> String {
    sandbox.read(&format!("{OUT}/Dockerfile"))
}

/// The words of the last instruction that starts so.
fn words(dockerfile: &str, start: &str) -> Vec<String> {
    let line = dockerfile
        .lines()
        .rfind(|line| line.starts_with(start))
        .unwrap();
    serde_json::from_str(&line[line.find('[').unwrap()..]).unwrap()
}

/// An agent in `shop/` with every kind of file, and many that it does not need.
fn shop(model: &ModelServer, port: u16) -> Sandbox {
    let agent = format!(
        "name: Shop
model: {{provider: openai, name: scripted}}
instructions: {{file: prompts/system.md}}
tools:
  - {{type: function, name: price, description: d, file: tools/price.py, function: price}}
  - {{type: command, name: greet, description: d, command: sh, args: [bin/greet.sh], env: {{WHO: '${{WHO:-you}}'}}}}
  - {{type: vectorstore, name: faq, description: d, source: ../shared/faq, top_k: 1}}
  - {{type: mock, name: later, description: d}}
mocks: [{{tool: price, returns: mocked}}, {{tool: later, returns: 007}}]
evaluations: {{metrics: [grader: 'graders:check']}}
test_cases_file: cases.csv
deployment: {{port: {port}}}
"
    );
    let config = format!(
        "providers: {{openai: {{provider: openai, name: any, endpoint: '{}', api_key: '${{SHOP_KEY}}'}}}}",
        model.url()
    );
    let price = "from shop_lib import (\n    tax,\n)\nfrom rounding import whole\nimport json\n\n\
                 def price(item: str):\n    return whole(json.load(open('prices.json'))[item] * tax.RATE)\n";
    Sandbox::new()
        .file("home/.holodeck/config.yaml", config)
        .file("shop/agent.yaml", agent)
        .file("shop/.env", "SHOP_KEY=shop-key-4417\nWHO=someone-here")
        .file("shop/prompts/system.md", "Sell.")
        .file("shop/prompts/old.md", "Unused.")
        .file("shop/tools/price.py", price)
        .file("shop/tools/rounding.py", "whole = round\n")
        .file("shop/tools/unused.py", "")
        .file("shop/shop_lib/__init__.py", "")
        .file("shop/shop_lib/tax.py", "from .rates import RATE\n")
        .file("shop/shop_lib/rates.py", "RATE = 1.5\n")
        .file("shop/prices.json", r#"{"bell": 28}"#)
        .file("shop/requirements.txt", "")
        .file(
            "shop/bin/greet.sh",
            ". \"$(dirname \"$0\")/words.sh\"\necho \"$HELLO $WHO\"\n",
        )
        .file("shop/bin/words.sh", "HELLO=Hello\n")
        .file("shop/graders.py", "def check(context): return True\n")
        .file("shop/cases.csv", "input\nhi\n")
        .file("shared/faq/returns.md", "Returns take 30 days.")
        .file("shared/faq/.env", "OTHER=1")
        .file("shared/other.md", "Unused.")
}

#[tokio::test]
#[ignore = "needs Python and curl; .ci/run runs it"]
async fn the_context_serves_the_agent_with_the_dockerfiles_own_commands() {
    let model = caller();
    let port = free_port();
    let (sandbox, elsewhere) = (shop(&model, port), Sandbox::new());
    let mut build = sandbox.command("deploy build shop/agent.yaml --output");
    Run::from(build.arg(elsewhere.path("image")).output().unwrap()).exits(0);
    drop(sandbox);

    let text = elsewhere.read("image/Dockerfile");
    let (_, as_user) = text.split_once("\nUSER ").unwrap();
    assert!(as_user.contains("mkdir -p .holodeck"), "{text}");
    let folder = text
        .lines()
        .find_map(|line| line.strip_prefix("WORKDIR /"))
        .unwrap();
    let elsewhere = elsewhere.env("SHOP_KEY", "another-key-1");
    let inside = |words: &[String]| {
        let copied = elsewhere.path("image/holodeck");
        let mut command = match &*words[0] {
            "holodeck" if cfg!(target_os = "linux") => elsewhere.program(copied.to_str().unwrap()),
            "holodeck" => elsewhere.command(""),
            program => elsewhere.program(program),
        };
        // A test listens on loopback only.
        command.args(
            words[1..]
                .iter()
                .map(|word| word.replace("0.0.0.0", "127.0.0.1")),
        );
        command.current_dir(elsewhere.path("image").join(folder));
        command
    };
    let run = |start: &str| Run::from(inside(&words(&text, start)).output().unwrap());
    run("RUN [").exits(0);
    assert_ne!(run("HEALTHCHECK").code, Some(0));

    let serve = [&words(&text, "ENTRYPOINT")[2..], &words(&text, "CMD")[..]].concat();
    assert!(serve.join(" ").contains("--host 0.0.0.0"));
    let _container = Listening::spawn(inside(&serve).env("HOLODECK_SERVE_TOKEN", "client-token"));
    run("HEALTHCHECK").exits(0).says("healthy");

    let client = http_client().build().unwrap();
    let message = r#"price {"item": "bell"}; greet {}; later {}; faq_search {"query": "returns"}"#;
    let request = client.post(format!("http://127.0.0.1:{port}/agent/Shop/chat"));
    let request = request
        .bearer_auth("client-token")
        .json(&json!({"message": message}));
    let answer: Value = request.send().await.unwrap().json().await.unwrap();
    let reply = answer["content"].as_str().unwrap_or_default();
    assert!(
        reply.starts_with("42 | Hello you | 007 | ") && reply.contains("30 days"),
        "{answer}"
    );
}

#[test]
fn the_context_has_what_the_agent_needs_and_nothing_else() {
    let model = echo();
    let sandbox = shop(&model, 8080);
    let listed = "shared/faq/returns.md shop/agent.yaml shop/bin/greet.sh shop/bin/words.sh shop/prices.json \
                  shop/prompts/system.md shop/requirements.txt shop/shop_lib/__init__.py shop/shop_lib/rates.py \
                  shop/shop_lib/tax.py shop/tools/price.py shop/tools/rounding.py";
    let command = "deploy build shop/agent.yaml --output out";
    sandbox
        .run(&format!("{command} --dry-run"))
        .exits(0)
        .says("HEALTHCHECK")
        .says("agent/shop/prices.json");
    assert!(!sandbox.path("out").exists());

    sandbox
        .run(&format!("{command} --include prompts --tag team/shop:1"))
        .exits(0)
        .says("-t team/shop:1 out");
    assert!(sandbox.path("out/agent/shop/prompts/old.md").exists());
    sandbox
        .run(command)
        .exits(0)
        .says("docker run --rm -p 8080:8080 -e HOLODECK_SERVE_TOKEN -e SHOP_KEY -e WHO shop")
        .says("the mocks of `price` are left out")
        .says("`model.endpoint` names this machine");
    assert_eq!(files(&sandbox, "out/agent"), listed);
    let agent = sandbox.read("out/agent/shop/agent.yaml");
    for absent in [
        "shop-key-4417",
        "someone-here",
        "mocked",
        "cases",
        "graders",
        "deployment",
    ] {
        assert!(!agent.contains(absent), "{absent} is in {agent}");
    }
    let text = sandbox.read("out/Dockerfile");
    assert!(
        text.contains("\nUSER 10001:10001\n") && text.matches("\nUSER ").count() == 1,
        "{text}"
    );
}

#[test]
fn every_example_gives_a_context_that_is_valid() {
    let sandbox = Sandbox::new();
    let mut agents = sandbox.files_in(repository().join("examples").to_str().unwrap());
    // That one needs a program with its own backend.
    agents.retain(|it| it.ends_with("agent.yaml") && !it.ends_with("backend/agent.yaml"));
    assert!(agents.len() > 15);
    for agent in agents {
        let mut build = sandbox.command("deploy build --output out --holodeck-image holodeck");
        Run::from(build.arg(&agent).output().unwrap()).exits(0);
        let text = sandbox.read("out/Dockerfile");
        let folder = text
            .lines()
            .find_map(|line| line.strip_prefix("WORKDIR /"))
            .unwrap();
        sandbox
            .run(&format!("validate out/{folder}/agent.yaml"))
            .exits(0)
            .never_says("does not exist");
    }
}

#[test]
fn what_the_image_would_lack_is_named() {
    let model = echo();
    let tool = |keys: &str| {
        Sandbox::agent(
            &model,
            &format!("tools: [{{name: t, description: d, {keys}}}]"),
        )
    };
    for (keys, code, message) in [
        (
            "type: vectorstore, source: gone",
            2,
            "names gone, which does not exist",
        ),
        (
            "type: vectorstore, source: /srv/docs",
            0,
            "is not copied; mount it",
        ),
        (
            "type: command, command: /opt/bin/python3",
            2,
            "write `python3`",
        ),
        (
            "type: command, command: docker",
            0,
            "the image has no `docker`",
        ),
        (
            "type: function, file: t.py, function: f",
            0,
            "add `--include tables`",
        ),
        (
            "type: function, file: t.py, function: f",
            0,
            "list them in requirements.txt",
        ),
    ] {
        let sandbox = tool(keys)
            .file("t.py", "FOLDER = 'tables'")
            .file("tables/a.csv", "");
        sandbox
            .file(".venv/pyvenv.cfg", "")
            .run("deploy build --dry-run")
            .exits(code)
            .says(message);
    }
}

#[test]
fn a_folder_of_the_users_is_never_written_over() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, "").file("mine/Dockerfile", "mine");
    for folder in ["mine", "."] {
        sandbox
            .run(&format!("deploy build --output {folder}"))
            .exits(2)
            .says("holds files of yours");
    }
    assert_eq!(sandbox.read("mine/Dockerfile"), "mine");
    sandbox.run("deploy build --output out").exits(0);
    sandbox
        .run("deploy build out/agent/agent.yaml --output out")
        .exits(2);
    assert!(sandbox.path("out/agent/agent.yaml").exists());
}

#[test]
fn the_keys_of_a_cloud_draw_one_warning_and_its_commands_are_refused() {
    let model = echo();
    let sandbox = Sandbox::agent(&model, "deployment: {port: 9000}");
    assert_eq!(sandbox.run("validate").exits(0).stderr, "");
    let sandbox = sandbox
        .edit(
            "port: 9000",
            "port: 9000, target: {provider: aws, aws: {cpu: lots}}",
        )
        .file(
            "config.yaml",
            "deployment: {registry: {url: u}, protocol: rest}",
        );
    let run = sandbox
        .run("validate")
        .exits(0)
        .says("does not deploy to a cloud");
    assert_eq!(run.stderr.lines().count(), 1);
    sandbox
        .run("deploy build --dry-run")
        .exits(0)
        .says(r#""9000", "--protocol", "rest""#);
    for command in ["run", "status agent.yaml", "destroy --force"] {
        sandbox
            .run(&format!("deploy {command}"))
            .exits(2)
            .says("does not deploy to a cloud");
    }
}
