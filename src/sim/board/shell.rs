//! The syntax that the bootloader and the shell share: quotes, variables, `;`, `&&`, `||` and pipes.

use std::collections::VecDeque;

#[derive(Debug)]
enum Piece {
    Text(char),
    Variable(String),
}

/// A word as typed. Its variables are filled in only when its turn comes, so that `$?` is fresh.
#[derive(Debug, Default)]
pub(super) struct Word(Vec<Piece>);

impl Word {
    pub fn expand(&self, value: impl Fn(&str) -> String) -> String {
        let text = |piece: &Piece| match piece {
            Piece::Text(character) => character.to_string(),
            Piece::Variable(name) => value(name),
        };
        self.0.iter().map(text).collect()
    }
}

#[derive(Debug, Default)]
pub(super) struct Pipeline {
    /// Whether it runs only after a success, or only after a failure.
    pub after_success: Option<bool>,
    pub commands: Vec<Vec<Word>>,
}

/// `None` while a quote is open.
pub(super) fn parse(source: &str) -> Option<VecDeque<Pipeline>> {
    let (mut pipelines, mut pipeline) = (VecDeque::new(), Pipeline::default());
    let (mut command, mut word, mut quote) = (Vec::new(), None::<Word>, None);
    let mut rest = source.chars().chain(['\n']).peekable();
    while let Some(character) = rest.next() {
        let piece = match (character, quote) {
            ('\'' | '"', _) if quote.is_none_or(|open| open == character) => {
                quote = quote.xor(Some(character));
                word.get_or_insert_default();
                continue;
            }
            ('\\', None) => Piece::Text(rest.next_if(|next| *next != '\n')?),
            ('\\', Some('"')) => Piece::Text(rest.next_if(|next| "$\"\\".contains(*next)).unwrap_or('\\')),
            ('$', None | Some('"')) => {
                let braced = rest.next_if_eq(&'{').is_some();
                let name = rest.next_if_eq(&'?').map(String::from).unwrap_or_else(|| {
                    std::iter::from_fn(|| rest.next_if(|next| next.is_alphanumeric() || *next == '_'))
                        .collect()
                });
                rest.next_if(|next| braced && *next == '}');
                if name.is_empty() { Piece::Text('$') } else { Piece::Variable(name) }
            }
            ('#', None) if word.is_none() => {
                while rest.next_if(|next| *next != '\n').is_some() {}
                continue;
            }
            (' ' | '\n' | ';' | '|' | '&', None) if character != '&' || rest.peek() == Some(&'&') => {
                command.extend(word.take());
                let doubled = "|&".contains(character) && rest.next_if_eq(&character).is_some();
                if character != ' ' && !command.is_empty() {
                    pipeline.commands.push(std::mem::take(&mut command));
                }
                if doubled || ";\n".contains(character) {
                    let next =
                        Pipeline { after_success: doubled.then_some(character == '&'), commands: Vec::new() };
                    pipelines.push_back(std::mem::replace(&mut pipeline, next));
                }
                continue;
            }
            _ => Piece::Text(character),
        };
        word.get_or_insert_default().0.push(piece);
    }
    quote.is_none().then_some(pipelines)
}
