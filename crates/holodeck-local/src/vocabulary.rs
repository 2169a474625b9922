//! Text to tokens and back, and the model's chat template.

use std::path::Path;

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::Value;
use tokenizers::{AddedToken, Tokenizer};

use crate::error::{Error, Result};
use crate::files::{read_json, read_text};
use crate::prompt::Prompt;

pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const TEMPLATE: &str = "chat_template.jinja";

const START: &str = "<|im_start|>";
const END: &str = "<|im_end|>";

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    start: u32,
    end: u32,
    /// The system prompt that the template supplies when there is none.
    default_instructions: Option<String>,
}

impl Vocabulary {
    /// `size` is the number of tokens that the weights know.
    pub(crate) fn read(folder: &Path, size: usize) -> Result<Self> {
        let default_instructions = read_template(folder)?;
        let path = folder.join(TOKENIZER);
        let text = read_text(&path)?;
        Self::parse(&text, size, default_instructions).map_err(Error::in_file(&path))
    }

    fn parse(
        text: &str,
        size: usize,
        default_instructions: Option<String>,
    ) -> tokenizers::Result<Self> {
        let json: Value = serde_json::from_str(text)?;
        if json["decoder"]["type"] != "ByteLevel" {
            return Err("`provider: local` reads only byte-level BPE tokenizers".into());
        }
        let mut tokenizer = Tokenizer::from_bytes(text)?;
        let mut ids = tokenizer.get_vocab(true).into_values();
        if let Some(id) = ids.find(|id| *id as usize >= size) {
            let problem = format!("it has token {id}, and `vocab_size` in config.json is {size}");
            return Err(problem.into());
        }
        let missing = |token| format!("it has no token {token}");
        let id = |token| tokenizer.token_to_id(token).ok_or_else(|| missing(token));
        let (start, end) = (id(START)?, id(END)?);
        // With these, the spelling of a marker in a message is ordinary text.
        tokenizer.add_special_tokens([START, END].map(|token| AddedToken::from(token, true)))?;
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None).with_truncation(None)?;

        let mut spellings = llguidance::token_bytes_from_tokenizer_json(&json)?;
        for id in [start, end] {
            spellings[id as usize] = vec![TokTrie::SPECIAL_TOKEN_MARKER, b'<', b'>'];
        }
        let trie = TokTrie::from(&TokRxInfo::new(spellings.len() as u32, end), &spellings);
        Ok(Self {
            tokenizer,
            trie,
            start,
            end,
            default_instructions,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.trie.vocab_size()
    }

    /// The bytes of a token, or `None` for a special one, which ends a reply.
    pub(crate) fn bytes(&self, token: u32) -> Option<&[u8]> {
        (!self.trie.is_special_token(token)).then(|| self.trie.token(token))
    }

    /// The tokens of `prompt`, if they leave room for a reply in `context`.
    pub(crate) fn encode(&self, prompt: &Prompt, context: usize) -> Result<Vec<u32>> {
        let too_long = |tokens| Err(Error::PromptTooLong { tokens, context });
        if prompt.bytes() / self.trie.max_token_len() > context {
            return too_long(format!("more than {context}"));
        }
        let tokens = match prompt {
            Prompt::Plain(text) => self.encode_text(text)?,
            Prompt::Chat {
                instructions,
                messages,
            } => self.encode_chat(instructions, messages)?,
        };
        if tokens.len() >= context {
            return too_long(tokens.len().to_string());
        }
        Ok(tokens)
    }

    fn encode_chat(&self, instructions: &str, messages: &[(&str, String)]) -> Result<Vec<u32>> {
        let system = match instructions {
            "" => self.default_instructions.as_deref(),
            written => Some(written),
        };
        let messages = messages.iter().map(|(role, text)| (*role, text.as_str()));
        let mut tokens = Vec::new();
        for (role, text) in system.map(|it| ("system", it)).into_iter().chain(messages) {
            tokens.push(self.start);
            tokens.extend(self.encode_text(&format!("{role}\n{text}"))?);
            tokens.push(self.end);
            tokens.extend(self.encode_text("\n")?);
        }
        tokens.push(self.start);
        tokens.extend(self.encode_text("assistant\n")?);
        Ok(tokens)
    }

    fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode_fast(text, false);
        Ok(encoding.map_err(Error::engine)?.get_ids().to_vec())
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            self.encode_text(text)
                .unwrap_or_else(|_| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}

/// The chat template, unless it has a file of its own.
pub(crate) fn template_in_config(folder: &Path) -> Result<Option<String>> {
    let config: Value = read_json(&folder.join(TOKENIZER_CONFIG))?;
    Ok(config["chat_template"].as_str().map(str::to_owned))
}

/// Checks that the template is plain ChatML, and returns its default system prompt.
pub(crate) fn read_template(folder: &Path) -> Result<Option<String>> {
    let file = folder.join(TEMPLATE);
    let (template, path) = match template_in_config(folder)? {
        Some(template) => (template, folder.join(TOKENIZER_CONFIG)),
        None if file.exists() => (read_text(&file)?, file),
        None => {
            let problem = "the model has no chat template. Use its instruction-tuned version";
            return Err(Error::model(folder, problem));
        }
    };
    let template = template.replace("\\n", "\n");
    let has = |text: &str| template.contains(text);
    if !has(&format!("{START}assistant\n")) || !has(END) || has("bos_token") || has("<think>") {
        let problem = format!(
            "the chat template is not plain ChatML ({START}role ... {END}), the only one that `provider: local` knows. \
             Serve this model with Ollama or llama.cpp"
        );
        return Err(Error::model(&path, problem));
    }
    let rest = template.split_once(&format!("{START}system\n"));
    let literal = rest.and_then(|(_, rest)| Some(rest.split_once(END)?.0.to_owned()));
    Ok(literal.filter(|text| !text.contains(['{', '}', '+'])))
}
