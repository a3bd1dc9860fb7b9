//! What the YAML parser finds, in the words of someone who edits a config. Nothing of the file is quoted.

use granit_parser::ErrorKind;

pub(super) fn yaml(kind: &ErrorKind) -> &'static str {
    use ErrorKind::*;

    match kind {
        UnknownAnchor | MissingAnchorOrAliasName => {
            "a * or & here names no anchor; a wildcard such as '*.*' needs quotes"
        }
        TabNotAllowed
        | TabInBlockIndentation
        | TabAtBlockScalarStart
        | TabInIndentation
        | TabInPlainScalar
        | InvalidBlockEntryWhitespace
        | InvalidMappingValueWhitespace => "a tab cannot be used here; use spaces",
        UnclosedQuotedScalar | DocumentIndicatorInQuotedScalar | InvalidQuotedScalarIndent => {
            "a quote is not closed, on this line or an earlier one"
        }
        InvalidTrailingSingleQuotedScalar | InvalidTrailingDoubleQuotedScalar => {
            "text follows a closing quote, so a quote is missing or one too many"
        }
        UnknownQuotedScalarEscape | InvalidQuotedScalarHexEscape | InvalidUnicodeEscape => {
            "a backslash in double quotes starts no escape that YAML knows; use single quotes"
        }
        InvalidLowSurrogateHexEscape | InvalidLowSurrogate | MissingLowSurrogate | UnpairedLowSurrogate => {
            "surrogates cannot be escaped in YAML; write the character itself"
        }
        UnclosedFlowCollection { .. }
        | UnexpectedEofFlowSequence
        | UnexpectedEofFlowMapping
        | UnexpectedEofImplicitFlowMapping
        | InvalidFlowScalarIndent
        | BlockEntryInFlowCollection => "a [ or { is not closed, on this line or an earlier one",
        MisplacedFlowCollectionEnd | MismatchedFlowCollectionEnd { .. } => {
            "a misplaced bracket closes no [ or { of its own kind"
        }
        ExpectedFlowMappingSeparator | ExpectedFlowSequenceSeparator => {
            "inside [] or {}, a comma or the closing bracket is missing"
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
        BlockSequenceEntryNotAllowed => "a list item cannot start here; give its - a line of its own",
        InvalidBlockScalarHeader | ZeroBlockScalarIndent => {
            "after | or >, the text starts on the next line; a value that starts with either needs quotes"
        }
        UndeclaredTagHandle
        | ExpectedTagBang
        | ExpectedTagDirectiveBang
        | InvalidGlobalTagCharacter
        | InvalidTagDirectiveTerminator
        | InvalidTagTerminator
        | MissingTagUri
        | UnclosedVerbatimTag
        | InvalidTagEscape
        | InvalidTagUtf8LeadingByte
        | InvalidTagUtf8TrailingByte
        | InvalidTagUtf8 => {
            "a ! starts a YAML tag, and this one is malformed; a value that starts with ! needs quotes"
        }
        UnexpectedCharacter { .. } | PlainScalarStartsWithDashFlowIndicator => {
            "a value that starts with this character needs quotes"
        }
        CommentNotSeparated => "a comment needs a space before it",
        CommentInterceptedScalar => "a comment interrupts a value; the line after it may be indented too far",
        ExpectedNodeContent => "a value is missing, or starts with a character that needs quotes",
        ExpectedDocumentStart | InvalidDocumentEnd => "text that is not YAML follows the document",
        BomInsideDocument => "only the start of the file can have a byte order mark",
        _ => "this is not valid YAML",
    }
}
