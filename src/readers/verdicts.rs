//! Which words report a check, and which only sound like it: `Test passed` does, `forward pass` does not.

use super::figure::Figure;
use super::tokens::{Part, Token};
use super::vocabulary::{Words, words};
use crate::record::{Scalar, verdict_word};

/// In capitals these report a check wherever they stand.
const LOUD: Words = Words("pass passed fail failed failure ok success mismatch incorrect");
const PLAIN: Words = Words(
    "passed passes failed fails ok success successful succeeded correct incorrect match matches matched mismatch \
     mismatched verified wrong",
);
/// These report a check only straight after a key that names one.
const AFTER_KEY: Words = Words("pass fail failure valid invalid error");
const SUBJECT: Words = Words(
    "test tests verify verifying verification validation validate validating check checks checking correctness parity \
     result results output outputs status verdict disposition comparison accuracy sanity allclose assertion answer \
     checksum reference",
);
/// Keys whose `false` is an outcome. `verify: false` is a setting.
const OUTCOME: Words =
    Words("pass passed correct ok success succeeded valid verified match matches matched allclose correctness parity");
const COUNT: Words = Words("errors failures failed fails mismatches mismatched wrong incorrect");
const AROUND_COUNT: Words = Words("n num number of total count found elements values cases has any all is");
const SWITCH: Words = Words("enable enabled skip use do run check require allow expect expected ignore on no");
const NAME: Words = Words("name id label title command cmd description benchmark kernel case path file mode");

/// Whether the token at `at` reports a check, and if so whether it passed.
pub fn in_line(tokens: &[Token], at: usize) -> Option<bool> {
    let token = tokens.get(at).filter(|token| token.part == Part::Word)?;
    let word = token.text.to_lowercase();
    let passed = verdict_word(&word).filter(|_| word.chars().all(char::is_alphabetic))?;
    let (before, after) = (&tokens[..at], &tokens[at + 1..]);
    let said = |token: Option<&Token>, list: Words| token.is_some_and(|t| list.has(&t.text.to_lowercase()));
    let is_count = |token: Option<&Token>| token.and_then(Token::figure).is_some_and(|f| f.whole && f.unit.is_empty());
    let loud = LOUD.has(&word) && token.text.chars().all(char::is_uppercase);
    let key = before.last().filter(|token| token.is(":=")).map(|_| key_before(&before[..at - 1]));

    let labels_a_figure =
        after.first().is_some_and(|next| next.is(":=")) && after.get(1).is_some_and(|t| t.figure().is_some());
    let counted = is_count(before.last())
        && !said(before.iter().nth_back(1), SUBJECT)
        && (!loud || before.last().is_some_and(|count| count.text == "0") && at == 1);
    let numbered = is_count(after.first()) && after.get(1).is_some_and(|next| next.is(":")) && word == "pass";
    let in_legend = [before.last(), after.first()].into_iter().flatten().any(|t| t.is("/") || t.text == "or");
    let supposed = before
        .iter()
        .any(|t| said(Some(t), Words("if whether should expect expected expecting will may warning warn optional")));
    if labels_a_figure || counted || numbered || in_legend || supposed {
        return None;
    }
    if matches!(word.as_str(), "true" | "false") {
        return key.filter(|key| is_outcome(key)).map(|_| passed);
    }
    let negation =
        |t: &Token| t.text.ends_with("n't") || t.text.ends_with("n’t") || said(Some(t), Words("not no without zero 0"));
    let negated = before.iter().rev().take_while(|t| t.part != Part::Punctuation).take(3).any(negation);
    let has_subject = |tokens: &[Token]| tokens.iter().any(|t| t.part == Part::Word && SUBJECT.any(&words(t.text)));
    let goes_on = after.first().is_some_and(|next| next.part == Part::Word);
    let ends = after.iter().all(|t| t.part == Part::Punctuation);
    let reports = if said(after.first(), Words("to")) {
        !passed && (said(after.get(1), Words("verify validate match")) || said(before.last(), Words("test")))
    } else if loud {
        true
    } else if key.as_ref().is_some_and(|key| SUBJECT.any(&words(key))) {
        PLAIN.has(&word) || AFTER_KEY.has(&word) && !goes_on
    } else if !PLAIN.has(&word) && !(word == "pass" && negated) {
        false
    } else if word.starts_with("mismatch") || word.starts_with("match") {
        at == 0 && !passed
            || ends && !after.iter().any(|t| t.is("?") || t.text.len() > 2 && t.is("."))
            || has_subject(before)
    } else {
        let alone = ends && before.iter().all(|t| t.part != Part::Word);
        let closes = ends
            && matches!(word.as_str(), "passed" | "failed")
            && before.last().is_some_and(|t| t.is(":.") || t.figure().is_some());
        alone || closes || has_subject(&before[at.saturating_sub(5)..]) || at < 2 && said(after.first(), SUBJECT)
    };
    reports.then_some(passed != negated)
}

/// The words that end these tokens, as the key of what follows them.
pub fn key_before(tokens: &[Token]) -> String {
    let unquoted = tokens.iter().rev().skip_while(|token| token.is("'\""));
    let mut key: Vec<&str> = unquoted.take_while(|token| token.part == Part::Word).take(6).map(|t| t.text).collect();
    key.reverse();
    key.join(" ")
}

fn is_outcome(key: &str) -> bool {
    let words = words(key);
    words.last().is_some_and(|last| OUTCOME.has(last) && (last == "passed" || !SWITCH.any(&words)))
}

/// Whether a JSON value or a table's cell reports a check, and if so whether it passed.
pub fn in_field(key: &str, text: &str) -> Option<bool> {
    let lower = text.to_lowercase();
    if let Some(set) = boolean(&lower) {
        return is_outcome(key).then_some(set);
    }
    let key = words(key);
    if text.len() > 80 || key.last().is_some_and(|last| NAME.has(last)) {
        return None;
    }
    let said = words(text);
    let is_check = SUBJECT.any(&key) && !Words("test reference output").has(&key.join(" ")) || OUTCOME.any(&key);
    let short =
        said.len() <= 3 && !text.contains(['_', '/']) && said.iter().all(|word| word.chars().all(char::is_alphabetic));
    loud_word(text).and_then(verdict_word).or_else(|| verdict_word(text).filter(|_| is_check && short))
}

fn boolean(lower: &str) -> Option<bool> {
    match lower {
        "true" | "yes" | "✓" | "✔" | "✅" => Some(true),
        "false" | "no" | "✗" | "✘" | "❌" => Some(false),
        _ => None,
    }
}

/// The `FAIL` of `0.3 (FAIL)`. A failure outranks a pass.
fn loud_word(text: &str) -> Option<&str> {
    let parts = || text.split(|c: char| !c.is_alphanumeric() && !"_/-".contains(c));
    let mut loud = parts().filter(|word| word.chars().all(char::is_uppercase) && LOUD.has(&word.to_lowercase()));
    let negated = parts().any(|word| matches!(word, "NOT" | "not" | "NO" | "no"));
    loud.clone().find(|word| verdict_word(word) == Some(false)).or_else(|| loud.next()).filter(|_| !negated)
}

/// Whether a field counts or flags failures, and there were some: `errors: 3`, `failed,1`, `passed: 0`.
pub fn counts_failures(key: &str, text: &str) -> bool {
    let count =
        Figure::parse(text, false).filter(|f| f.unit.is_empty() && f.value.fract() == 0.0).map(|f| f.value > 0.0);
    let Some(some) = count.or_else(|| boolean(&text.to_lowercase())) else { return false };
    let mut key = words(key);
    key.retain(|word| !AROUND_COUNT.has(word) && !SUBJECT.has(word) && word.parse::<u32>().is_err());
    match key.as_slice() {
        [word] if COUNT.has(word) || Words("fail failure mismatch").has(word) && !text.contains('.') => some,
        [word] => !some && Words("passed correct verified").has(word),
        _ => false,
    }
}

/// Whether a word such as `errors` counts failures when it follows a number.
pub fn is_count_word(word: &str) -> bool {
    COUNT.has(&word.to_lowercase())
}

/// Whether a word only says that something was checked, and not what.
pub fn is_subject(word: &str) -> bool {
    let word = word.to_lowercase();
    SUBJECT.has(&word) || Words("all the is are do does").has(&word)
}

/// A check's printed text as its value, without any figure beside the verdict.
pub fn value(text: &str) -> Scalar {
    match (text, boolean(&text.to_lowercase())) {
        ("true" | "false", Some(set)) => Scalar::Bool(set),
        (_, Some(set)) => Scalar::check(set),
        _ => Scalar::Text(loud_word(text).filter(|_| text.contains(char::is_numeric)).unwrap_or(text).into()),
    }
}
