//! The YAML parser's commonest findings, in the words of someone who edits a config. Nothing of the file is quoted.

use granit_parser::ErrorKind;

pub(super) fn yaml(kind: &ErrorKind) -> String {
    use ErrorKind::*;

    let reworded = match kind {
        UnknownAnchor | MissingAnchorOrAliasName => {
            "a * or & here names no anchor; a wildcard such as '*.*' needs quotes"
        }
        UnclosedQuotedScalar | DocumentIndicatorInQuotedScalar | InvalidQuotedScalarIndent => {
            "a quote is not closed, on this line or an earlier one"
        }
        MappingValueNotAllowed | InvalidColonPlacement | MappingKeyNotAllowed => {
            "a field cannot start here; check this line's indentation and the : of the line before, and put \
             quotes around a value that has a : in it"
        }
        SimpleKeyExpected | InvalidSimpleKey => {
            "text is neither `name: value` nor `- item`; a : may be missing, or a long value broken over two lines"
        }
        ExpectedBlockMappingKey
        | ExpectedBlockSequenceEntry
        | InvalidIndentation
        | InvalidBlockScalarIndent => "the line does not line up with the fields or list items before it",
        UnclosedFlowCollection { .. }
        | UnexpectedEofFlowSequence
        | UnexpectedEofFlowMapping
        | UnexpectedEofImplicitFlowMapping => "a [ or { is not closed, on this line or an earlier one",
        MismatchedFlowCollectionEnd { .. } => "a misplaced bracket closes no [ or { of its own kind",
        UndeclaredTagHandle | ExpectedTagBang | InvalidGlobalTagCharacter | InvalidTagTerminator => {
            "a ! starts a YAML tag, and this one is malformed; a value that starts with ! needs quotes"
        }
        ExpectedDocumentStart | InvalidDocumentEnd => "text that is not YAML follows the document",
        TabInPlainScalar | TabInBlockIndentation | TabInIndentation => {
            "the line is indented with a tab; use spaces"
        }
        BomInsideDocument => "only the start of the file can have a byte order mark",
        // The parser's own message would quote the character. Its others quote nothing but brackets.
        UnexpectedCharacter { .. } => "a value that starts with this character needs quotes",
        _ => return kind.to_string(),
    };
    reworded.into()
}
