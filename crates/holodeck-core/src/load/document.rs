use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::defaults::Defaults;
use super::node::Node;
use super::recovery::Errors;
use super::secrets::Secrets;
use super::spill::Spill;
use super::{de, yaml};
use crate::checker::{Finding, Severity};
use crate::{Checker, Diagnostic, Environment, LoadError, Location, Redactor, text_file};

/// Reads YAML text as one of the [`agent`](crate::agent) types, with the syntax and the
/// variables of `agent.yaml`. Each variable must be set in `env`. Only [`Project`](crate::Project)
/// infers a missing `type`, and checks ranges and the rules between keys.
///
/// ```
/// use holodeck_core::agent::McpTool;
/// use holodeck_core::{Environment, from_yaml};
///
/// let env: Environment = [("DIR", "/srv/docs")].into_iter().collect();
/// let tool: McpTool = from_yaml("{name: files, command: npx, args: [${DIR}, 1.10]}", &env)?;
/// assert_eq!(tool.args, ["/srv/docs", "1.10"]);
/// # Ok::<(), holodeck_core::LoadError>(())
/// ```
pub fn from_yaml<T: DeserializeOwned>(text: &str, env: &Environment) -> Result<T, LoadError> {
    let document = Document::from_text(text, Path::new("<text>"), env)?;
    document.require_variables(|_| true)?;
    document.parse()
}

/// A `${VAR}` that has no value and no default.
#[derive(Debug, Clone)]
pub struct UnsetVariable {
    pub name: String,
    /// The key that uses it, such as `tools[0].env.TOKEN`.
    pub path: String,
    pub location: Location,
}

impl UnsetVariable {
    pub fn diagnostic(&self) -> Diagnostic {
        let (name, path) = (&self.name, &self.path);
        let fix = format!("export it, add it to .env, or give a default as `${{{name}:-value}}`");
        let message = format!("`{path}` uses `${{{name}}}`, which is not set; {fix}");
        Diagnostic::new(&self.location, message)
    }
}

/// A YAML file with its variables expanded, which knows where each key was written.
#[derive(Clone)]
pub struct Document {
    pub(super) root: Node,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) unset: Vec<UnsetVariable>,
    pub(super) redactor: Redactor,
    pub(super) credentials: Redactor,
    pub(super) defaults: Option<Defaults>,
    pub(super) errors: Errors,
    /// The rows that `root` has no place for.
    pub(super) spill: Option<Arc<Spill>>,
}

/// The tree holds secrets as plain text.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document")
            .field("at", &self.root.at)
            .finish_non_exhaustive()
    }
}

impl Environment {
    /// Knows the secrets among the variables.
    #[doc(hidden)]
    pub fn redactor(&self) -> Redactor {
        let mut secrets = Secrets::default();
        secrets.add_environment(self);
        secrets.redactor()
    }
}

impl Document {
    pub fn read(path: &Path, env: &Environment) -> Result<Self, LoadError> {
        let text = text_file::read(path, text_file::MAX_FILE_BYTES)?;
        let mut document = Self::from_text(&text, path, env)?;
        document.warnings.splice(..0, env.warnings.clone());
        Ok(document)
    }

    /// Reads `text`, as if it were the file at `path`.
    pub fn from_text(text: &str, path: &Path, env: &Environment) -> Result<Self, LoadError> {
        let mut warnings = Vec::new();
        let root = yaml::parse(text, &Location::whole(path), Some(env), &mut warnings)?;
        Ok(Self::new(root, warnings, env, &mut Secrets::default()))
    }

    pub(super) fn new(
        root: Node,
        mut warnings: Vec<Diagnostic>,
        env: &Environment,
        secrets: &mut Secrets,
    ) -> Self {
        secrets.add_environment(env);
        secrets.add_tree(&root);
        let mut unset = Vec::new();
        review_variables(&root, "", &mut unset, &mut warnings);
        Self {
            root,
            warnings,
            unset,
            redactor: secrets.redactor(),
            credentials: secrets.credentials(),
            defaults: None,
            errors: Errors::default(),
            spill: None,
        }
    }

    /// The document as a `T`. Values with unset variables are stand-ins.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, LoadError> {
        de::read(&self.root, "").map_err(|error| self.redacted(error))
    }

    /// Runs `rules`, and gives each finding its file and line. Returns the warnings.
    pub fn check(&self, rules: impl FnOnce(&mut Checker)) -> Result<Vec<Diagnostic>, LoadError> {
        self.report(self.findings(rules))
    }

    /// What `rules` find, each once, under the path at which it is written.
    pub(super) fn findings(&self, rules: impl FnOnce(&mut Checker)) -> Vec<Finding> {
        let unknown: HashSet<_> = self.unset.iter().map(|it| it.path.clone()).collect();
        let (defaults, errors) = (self.defaults.clone(), self.errors.clone());
        let mut shared = HashSet::new();
        let mut checker = Checker::keeping(move |it| {
            let origin = defaults.as_ref().and_then(|all| all.origin(&it.path));
            it.path = errors.uncut(origin.as_deref().unwrap_or(&it.path));
            // A rule about a stand-in says nothing about the real value.
            !unknown.contains(&it.path)
                && !errors.covers(&it.path)
                && (origin.is_none() || shared.insert(it.sentence()))
        });
        rules(&mut checker);
        checker.into_findings()
    }

    pub(super) fn report(&self, findings: Vec<Finding>) -> Result<Vec<Diagnostic>, LoadError> {
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        for finding in findings {
            let at = &self.locate(&finding.path);
            let message = self.redactor.text(&finding.sentence()).into_owned();
            match finding.severity {
                Severity::Error => errors.push(Diagnostic::new(at, message)),
                Severity::Warning => warnings.push(Diagnostic::new(at, message)),
                Severity::WeakCheck => warnings.push(Diagnostic::weak(at, message)),
            }
        }
        LoadError::of(errors).map(|()| warnings)
    }

    fn locate(&self, path: &str) -> Location {
        let spilled = || {
            let (index, _) = path.strip_prefix("test_cases[")?.split_once(']')?;
            let (spill, index) = (self.spill.as_ref()?, index.parse::<usize>().ok()?);
            spill.range().contains(&index).then(|| spill.row(index))?
        };
        spilled().map_or_else(|| self.root.locate(path).clone(), |row| row.at)
    }

    /// Refuses the unset variables whose paths `is_needed`.
    pub fn require_variables(&self, is_needed: impl Fn(&str) -> bool) -> Result<(), LoadError> {
        let needed = self
            .unset
            .iter()
            .filter(|variable| is_needed(&variable.path));
        LoadError::of(needed.map(UnsetVariable::diagnostic).collect())
    }

    pub fn unset_variables(&self) -> &[UnsetVariable] {
        &self.unset
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Knows the secrets of the document and of its environment.
    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub(super) fn learn(&mut self, secrets: &Secrets) {
        (self.redactor, self.credentials) = (secrets.redactor(), secrets.credentials());
    }

    /// Whether the value at `path` has all its variables.
    pub(super) fn is_known(&self, path: &str) -> bool {
        self.unset.iter().all(|it| it.path != path)
    }

    pub(super) fn refuse(&mut self, key: &str, message: &str) {
        let error = self.root.locate(key).error(format!("`{key}` {message}"));
        self.errors.add(error);
    }

    /// Keeps the errors of reading the file that `key` names. One about it as a whole is put at that key.
    pub(super) fn keep<T>(&mut self, key: &str, mut read: Result<T, LoadError>) -> Option<T> {
        let errors = read.as_mut().err().into_iter().flat_map(|it| &mut it.0);
        for diagnostic in errors.filter(|it| it.location.line == 0) {
            let message = format!("`{key}` names {diagnostic}");
            *diagnostic = Diagnostic::new(self.root.locate(key), message);
        }
        self.errors.keep(read)
    }

    /// The errors that were kept, which may be none.
    pub(super) fn take_errors(&mut self) -> LoadError {
        let errors = LoadError(self.errors.take());
        self.redacted(errors)
    }

    fn redacted(&self, mut error: LoadError) -> LoadError {
        for diagnostic in &mut error.0 {
            self.redactor.string(&mut diagnostic.message);
        }
        error
    }
}

/// Under other keys, such as `input` and `args`, a shell's own `${…}` may well be meant as it stands.
const NEVER_SHELL_TEXT: [&str; 8] = [
    "api_key",
    "assert",
    "endpoint",
    "env",
    "forbidden_tools",
    "headers",
    "no_other_calls",
    "url",
];

pub(super) fn review_variables(
    node: &Node,
    path: &str,
    unset: &mut Vec<UnsetVariable>,
    warnings: &mut Vec<Diagnostic>,
) {
    node.each_scalar(&mut path.to_owned(), &mut |path, scalar, location| {
        let mut keys = path.split(['.', '[']);
        if scalar.has_other_form && keys.any(|key| NEVER_SHELL_TEXT.contains(&key)) {
            let fix = "write `${NAME}` or `${NAME:-default}`, or `$${` for the text itself";
            let message =
                format!("`{path}` has a `${{` that is not a form that HoloDeck expands; {fix}");
            warnings.push(Diagnostic::weak(location, message));
        }
        for name in scalar.unset_variables() {
            unset.push(UnsetVariable {
                name: name.clone(),
                path: path.to_owned(),
                location: location.clone(),
            });
        }
    });
}
