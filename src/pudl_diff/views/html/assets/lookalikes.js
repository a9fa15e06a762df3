// Escaping the difference between two strings that would otherwise print alike, as lookalikes.py does.

const ZERO_WIDTH_PATTERN = /[\u034f\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\u{e0100}-\u{e01ef}]/gu;
const BLANK_PATTERN = /[ \u115f\u1160\u2800]+/g;
const UNAMBIGUOUS_SCRIPT_PATTERNS = "Cyrillic Greek Han Hangul Hebrew Hiragana Katakana Thai"
  .split(" ")
  .map((script) => new RegExp(`^\\p{Script=${script}}+$`, "u"));

function formatEscapeSequence(character) {
  const hex = character.codePointAt(0).toString(16);
  const [prefix, width] = hex.length > 4 ? ["U", 8] : hex.length > 2 ? ["u", 4] : ["x", 2];
  const namedSequences = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\" };
  return namedSequences[character] ?? `\\${prefix}${hex.padStart(width, "0")}`;
}

function escapeControlCharacters(text) {
  return text.replace(/(?! )[\p{C}\p{Z}]/gu, formatEscapeSequence);
}

function findFirstDifference(text, otherText) {
  let index = 0;
  while (index < text.length && text[index] === otherText[index]) index++;
  // The index must not be inside a surrogate pair.
  return text.codePointAt(index - 1) > 0xffff ? index - 1 : index;
}

function normalizeAppearance(text) {
  const normalized = escapeControlCharacters(text).normalize("NFKC");
  return normalized.replace(ZERO_WIDTH_PATTERN, "").replace(BLANK_PATTERN, " ");
}

function areGlyphsDistinct(left, right) {
  if (left === right) return false;
  if ([left, right].every((character) => character.normalize("NFD") < "\x80")) return true;
  return UNAMBIGUOUS_SCRIPT_PATTERNS.some((pattern) => pattern.test(left + right));
}

/** Escape the first character in which `text` differs from `otherText`, unless they visibly differ. */
function escapeLookalike(text, otherText) {
  const [left, right] = [text, otherText].map((side) => [...normalizeAppearance(side)]);
  if (left.length !== right.length || left.some((c, i) => areGlyphsDistinct(c, right[i]))) return text;
  const index = findFirstDifference(text, otherText);
  const escapeGrapheme = (grapheme) => grapheme.replace(/[^!-~]|\\/gu, formatEscapeSequence);
  return text.slice(0, index) + text.slice(index).replace(/^.\p{M}*/su, escapeGrapheme);
}
