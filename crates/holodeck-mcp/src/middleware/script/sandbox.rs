//! Runs a script's functions with no files, no network, and bounded steps and memory.

use std::fmt::Display;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use holodeck_core::agent::ScriptMiddleware;
use holodeck_core::{CancellationToken, Notices};
use rhai::packages::{Package, StandardPackage};
use rhai::serde::{from_dynamic, to_dynamic};
use rhai::{AST, CallFnOptions, Dynamic, Engine, EvalAltResult, Position, Scope};
use serde_json::{Value, json};

use super::HOOKS;
use crate::RpcError;
use crate::middleware::Setup;

const MAX_VARIABLES: usize = 32;
const MAX_CALL_DEPTH: usize = 8;
/// A single step can be slow on a large value, so time is bounded as well.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_NESTING: usize = 128;
/// What any value takes besides its content.
const VALUE_BYTES: usize = 16;
/// What the hooks are given.
const VARIABLES: [&str; 4] = ["request", "result", "tools", "caller"];

const SIGNATURES: &str = "`fn on_request()`, `fn on_response()`, `fn on_tools()`";

static LIBRARY: LazyLock<StandardPackage> = LazyLock::new(StandardPackage::new);

pub(super) struct Sandbox {
    ast: AST,
    /// The file's name, for errors.
    label: String,
    config: ScriptMiddleware,
    notices: Notices,
}

pub(super) enum Outcome {
    /// The function ran to its end, and this is what became of the variable it may change.
    Finished(Value),
    /// It called `respond`.
    Responded(Value),
}

impl Outcome {
    pub(super) fn into_value(self) -> Value {
        let (Self::Finished(value) | Self::Responded(value)) = self;
        value
    }
}

/// Why a script cannot be used, as the rest of a sentence that begins with its key.
#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidScript {
    #[error("names {0}")]
    Unreadable(#[from] holodeck_core::LoadError),
    #[error("is not valid Rhai: {0}")]
    Syntax(#[from] rhai::ParseError),
    #[error("has code outside its functions, which would never run; move it into them")]
    TopLevelCode,
    #[error("has a function `{0}` that would never be called; the hooks are {SIGNATURES}")]
    MisspeltHook(String),
    #[error("defines no hook; add one of {SIGNATURES}")]
    NoHook,
}

/// Carries the argument of `respond` out of the script.
#[derive(Clone)]
struct Response(Value);

impl Sandbox {
    pub(super) fn load(config: &ScriptMiddleware, setup: &Setup<'_>) -> Result<Self, InvalidScript> {
        let (source, label) = match &config.file {
            Some(file) => {
                let text = holodeck_core::read_text(&setup.base_dir.join(file))?;
                (text, format!("the script {}", file.display()))
            }
            None => (config.source.clone().unwrap_or_default(), "the script".to_owned()),
        };
        let known = VARIABLES.into_iter().map(|name| (name, Dynamic::UNIT)).collect();
        let ast = engine().compile_with_scope(&known, source)?;
        // Any statement at the top level takes a step, which stops this trial at once.
        if engine().on_progress(|_| Some(Dynamic::UNIT)).run_ast(&ast).is_err() {
            return Err(InvalidScript::TopLevelCode);
        }
        // A hook with a slip in its name or parameters would never run, and so enforce nothing.
        let hooks: Vec<_> = ast.iter_functions().filter(|function| function.name.starts_with("on_")).collect();
        if let Some(hook) = hooks.iter().find(|hook| !HOOKS.contains(&hook.name) || !hook.params.is_empty()) {
            return Err(InvalidScript::MisspeltHook(hook.name.to_owned()));
        }
        if hooks.is_empty() {
            return Err(InvalidScript::NoHook);
        }
        Ok(Self { ast, label, config: config.clone(), notices: setup.notices.clone() })
    }

    pub(super) fn defines(&self, hook: &str) -> bool {
        self.ast.iter_functions().any(|function| function.name == hook)
    }

    pub(super) fn failure(&self, hook: &str, cause: impl Display) -> RpcError {
        RpcError::fault(format!("{} failed in `{hook}`: {cause}", self.label))
    }

    /// Runs `hook` with `variables` in scope. The first is the one that it may change.
    pub(super) fn call(
        &self,
        hook: &str,
        variables: &[(&str, Value)],
        cancel: CancellationToken,
    ) -> Result<Outcome, RpcError> {
        let run = || {
            let mut scope = Scope::new();
            for (name, value) in variables {
                scope.push_dynamic(*name, to_dynamic(value)?);
            }
            let given = scope.iter_raw().filter_map(|(_, _, value)| weigh(value, 0)).sum();
            let options = CallFnOptions::new().eval_ast(false);
            let _: Dynamic =
                self.bounded_engine(given, cancel).call_fn_with_options(options, &mut scope, &self.ast, hook, ())?;
            let changed = variables.first().and_then(|(name, _)| scope.get(name));
            changed.map_or(Ok(Value::Null), from_dynamic)
        };
        let error = match run() {
            Ok(changed) => return Ok(Outcome::Finished(changed)),
            Err(error) => error,
        };
        match error.unwrap_inner() {
            EvalAltResult::ErrorTerminated(value, _) => match value.clone().try_cast::<Response>() {
                Some(Response(result)) => Ok(Outcome::Responded(result)),
                None => Err(self.failure(hook, value)),
            },
            EvalAltResult::ErrorRuntime(reason, _) => Err(RpcError::new(RpcError::REFUSED, reason.to_string())),
            EvalAltResult::ErrorTooManyOperations(_) => {
                Err(self.failure(hook, format!("it took more than its `max_steps` of {}", self.config.max_steps)))
            }
            EvalAltResult::ErrorDataTooLarge(..) => {
                Err(self
                    .failure(hook, format!("a value grew by more than its `max_bytes` of {}", self.config.max_bytes)))
            }
            other => Err(self.failure(hook, other)),
        }
    }

    fn bounded_engine(&self, given: usize, cancel: CancellationToken) -> Engine {
        let limit = given + self.config.max_bytes as usize;
        let mut engine = engine();
        engine.set_max_operations(self.config.max_steps.into());
        engine.set_max_string_size(limit).set_max_array_size(limit / VALUE_BYTES).set_max_map_size(limit / VALUE_BYTES);
        // Rhai's own limits miss keys, nesting, and growth by `map[key] = value`. Each of
        // those has to go through a variable.
        #[allow(deprecated, reason = "Rhai marks this as subject to change, not as obsolete")]
        engine.on_var(move |name, _, context| match context.scope().get(name) {
            Some(value) if weigh(value, 0).is_none_or(|bytes| bytes > limit) => {
                Err(EvalAltResult::ErrorDataTooLarge(name.to_owned(), Position::NONE).into())
            }
            _ => Ok(None),
        });
        let started = Instant::now();
        engine.on_progress(move |_| {
            let late = started.elapsed() > MAX_TIME;
            (late || cancel.is_cancelled())
                .then(|| format!("it was cancelled, or ran for more than {} s", MAX_TIME.as_secs()).into())
        });
        let say = Arc::new({
            let (notices, label) = (self.notices.clone(), self.label.clone());
            move |text: &str| notices.warn(format!("{label} says {text:?}"))
        });
        let debug = say.clone();
        engine.on_print(move |text| say(text)).on_debug(move |text, _, _| debug(text));
        engine
    }
}

fn engine() -> Engine {
    let mut engine = Engine::new_raw();
    LIBRARY.register_into_engine(&mut engine);
    engine.set_strict_variables(true);
    engine.set_max_variables(MAX_VARIABLES).set_max_call_levels(MAX_CALL_DEPTH).set_max_expr_depths(64, 64);
    // These would hold values or time where the limits cannot see them.
    engine.disable_symbol("eval").disable_symbol("curry").disable_symbol("this");
    let no_sleep = || stop("a script may not sleep".into());
    engine.register_fn("sleep", move |_: i64| no_sleep()).register_fn("sleep", move |_: f64| no_sleep());
    engine.register_fn("respond", |result: Dynamic| match from_dynamic(&result)? {
        Value::String(text) => stop(Dynamic::from(Response(json!({"content": [{"type": "text", "text": text}]})))),
        result @ Value::Object(_) => stop(Dynamic::from(Response(result))),
        _ => stop("`respond` takes text or a map".into()),
    });
    engine
}

/// Ends the script in a way that it cannot catch.
fn stop(reason: Dynamic) -> Result<(), Box<EvalAltResult>> {
    Err(EvalAltResult::ErrorTerminated(reason, Position::NONE).into())
}

/// Roughly the memory that a value takes, or `None` if it is nested too deeply.
fn weigh(value: &Dynamic, depth: usize) -> Option<usize> {
    let content = if depth > MAX_NESTING {
        return None;
    } else if let Ok(items) = value.as_array_ref() {
        items.iter().map(|item| weigh(item, depth + 1)).sum::<Option<usize>>()?
    } else if let Ok(entries) = value.as_map_ref() {
        entries.iter().map(|(key, value)| Some(key.len() + weigh(value, depth + 1)?)).sum::<Option<usize>>()?
    } else if let Ok(bytes) = value.as_blob_ref() {
        bytes.len()
    } else {
        value.as_immutable_string_ref().map_or(0, |text| text.len())
    };
    Some(VALUE_BYTES + content)
}
