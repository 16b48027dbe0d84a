// Words for people, in a terminal, a page or a message.

// Control characters, and the marks that reorder the text around them.
const UNPRINTABLE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
// eslint-disable-next-line no-control-regex -- the escape character is what it looks for.
const COLOUR_CODE = /\u001b\[[\d;]*m/g;

/** Text from a program or a user, in a form that is shown and not obeyed. Its colours are dropped. */
export function printable(text: string): string {
  return text.replace(COLOUR_CODE, "").replaceAll("\r\n", "\n").replace(UNPRINTABLE, unicodeEscape);
}

export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function clip(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 3).toWellFormed()}...`;
}

export function countOf(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
