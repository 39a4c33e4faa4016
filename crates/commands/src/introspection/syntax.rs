//! Reads a row's `syntax` into a tree of arguments.
//!
//! A word with a lower-case letter stands for a value, and any other word is typed as it is.
//! `[…]` is optional, `<…>` is not, `|` separates choices, and `a b [a b ...]` repeats.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Argument {
    /// The keyword that comes first.
    pub token: Option<&'static str>,
    pub shape: Shape,
    pub optional: bool,
    pub multiple: bool,
    /// The keyword repeats too.
    pub multiple_token: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    TokenOnly,
    Value(&'static str),
    Block(Vec<Argument>),
    OneOf(Vec<Argument>),
}

impl Argument {
    fn new(shape: Shape) -> Self {
        Self { token: None, shape, optional: false, multiple: false, multiple_token: false }
    }

    fn word(word: &'static str) -> Self {
        if word.contains(|letter: char| letter.is_ascii_lowercase()) {
            Self::new(Shape::Value(word))
        } else {
            Self { token: Some(word), ..Self::new(Shape::TokenOnly) }
        }
    }

    /// One argument that stands for several in a row.
    fn sequence(mut parts: Vec<Argument>) -> Option<Self> {
        match parts.as_slice() {
            [] | [_] => parts.pop(),
            [keyword, ..] if keyword.shape == Shape::TokenOnly && !keyword.optional => {
                let token = parts.remove(0).token;
                match parts.as_slice() {
                    [only] if only.token.is_none() && !only.optional => {
                        Some(Self { token, ..parts.pop()? })
                    }
                    _ => Some(Self { token, ..Self::new(Shape::Block(parts)) }),
                }
            }
            _ => Some(Self::new(Shape::Block(parts))),
        }
    }

    pub fn name(&self) -> String {
        match (&self.shape, self.token) {
            (Shape::Value(name), _) => (*name).to_owned(),
            (Shape::Block(parts) | Shape::OneOf(parts), None) => {
                parts.iter().map(Self::name).collect::<Vec<_>>().join("-")
            }
            (_, token) => token.unwrap_or_default().to_lowercase(),
        }
    }
}

/// `None` if `syntax` is malformed, which a test rules out for every row.
pub(super) fn parse(syntax: &'static str) -> Option<Vec<Argument>> {
    let mut parser = Parser { rest: syntax };
    let arguments = parser.sequence()?;
    parser.rest.is_empty().then_some(arguments)
}

struct Parser {
    rest: &'static str,
}

impl Parser {
    fn eat(&mut self, symbol: &str) -> bool {
        let rest = self.rest.strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest).trim_start();
        rest.is_some()
    }

    /// Reads arguments up to the first symbol that cannot begin one.
    fn sequence(&mut self) -> Option<Vec<Argument>> {
        let mut arguments = Vec::new();
        loop {
            let word = self.rest.split([' ', '[', ']', '<', '>', '|']).next()?;
            let argument = if self.eat("<") {
                let first = self.sequence()?;
                self.choice(first, ">")?
            } else if self.eat("[") {
                let first = self.sequence()?;
                if self.eat("...]") {
                    // What repeats has just been read once.
                    let once = arguments.split_off(arguments.len().checked_sub(first.len())?);
                    (once == first).then_some(())?;
                    let once = Argument::sequence(once)?;
                    Argument { multiple: true, multiple_token: once.token.is_some(), ..once }
                } else {
                    Argument { optional: true, ..self.choice(first, "]")? }
                }
            } else if !matches!(word, "" | "...") && self.eat(word) {
                Argument::word(word)
            } else {
                return Some(arguments);
            };
            arguments.push(argument);
        }
    }

    /// Reads the choices after the `first`, if there are any, and the closing bracket.
    fn choice(&mut self, first: Vec<Argument>, bracket: &str) -> Option<Argument> {
        let mut choices = vec![Argument::sequence(first)?];
        while self.eat("|") {
            choices.push(Argument::sequence(self.sequence()?)?);
        }
        self.eat(bracket).then_some(())?;
        if choices.len() > 1 { Some(Argument::new(Shape::OneOf(choices))) } else { choices.pop() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn print(arguments: &[Argument], separator: &str) -> String {
        arguments.iter().map(print_one).collect::<Vec<_>>().join(separator)
    }

    fn print_one(argument: &Argument) -> String {
        let body = match &argument.shape {
            Shape::TokenOnly => String::new(),
            Shape::Value(name) => (*name).to_owned(),
            Shape::Block(parts) => print(parts, " "),
            Shape::OneOf(parts) if argument.optional && argument.token.is_none() => {
                print(parts, " | ")
            }
            Shape::OneOf(parts) => format!("<{}>", print(parts, " | ")),
        };
        let once = format!("{} {body}", argument.token.unwrap_or_default()).trim().to_owned();
        let again = if argument.multiple_token { &once } else { &body };
        let text = if argument.multiple { format!("{once} [{again} ...]") } else { once };
        if argument.optional { format!("[{text}]") } else { text }
    }

    #[test]
    fn every_row_prints_back_as_it_was_written() {
        for command in server::command_table().rows() {
            let printed = parse(command.syntax).map(|arguments| print(&arguments, " "));
            assert_eq!(printed.as_deref(), Some(command.syntax), "{}", command.name);
        }
    }

    #[test]
    fn a_keyword_belongs_to_the_value_after_it() {
        let count = Argument { token: Some("COUNT"), optional: true, ..Argument::word("count") };
        assert_eq!(parse("[COUNT count]"), Some(vec![count]));
    }

    #[test]
    fn repeated_words_form_one_argument() {
        let pair = Shape::Block(vec![Argument::word("field"), Argument::word("value")]);
        let pairs = Argument { multiple: true, ..Argument::new(pair) };
        assert_eq!(parse("field value [field value ...]"), Some(vec![pairs]));
    }

    #[test]
    fn malformed_syntax_is_noticed() {
        for syntax in ["[key", "key]", "<A | >", "[]", "key [id ...]", "key ...", "A | B"] {
            assert_eq!(parse(syntax), None, "{syntax}");
        }
    }
}
