// Live objects have these names, so no result may ever change.

export type NameRule = "dns-1123-label" | "dns-1123-subdomain" | "dns-1035" | "helm-release" | "s3-bucket";

export interface NameOptions {
  /** Default: `dns-1123-label`. */
  rule?: NameRule;
  /** It can only lower the rule's own limit. */
  maxLength?: number;
}

interface Limits {
  maxLength: number;
  badStart?: RegExp;
  badEnd?: RegExp;
}

/** Every rule takes lower-case words with single hyphens between them, but for these. */
const RULES: Record<NameRule, Limits> = {
  "dns-1123-label": { maxLength: 63 },
  "dns-1123-subdomain": { maxLength: 253 },
  "dns-1035": { maxLength: 63, badStart: /^\d/ },
  "helm-release": { maxLength: 53 },
  "s3-bucket": { maxLength: 63, badStart: /^(sthree|amzn-s3-demo)-/, badEnd: /-(s3alias|an)$/ },
};

const WORD = /^[a-z0-9]+$/;
const WORDS = /^[a-z0-9]+(-[a-z0-9]+)*$/;
/** A hash starts with a digit, which the last word of a region hardly ever does at this length. */
const ENDS_LIKE_A_HASH = /-\d[a-z0-9]{9}$/;
const SHORTEST_LIMIT = "x-0123456789".length;

/**
 * A name for something that exists once per customer and region: `db-acme-eu-west-1`. Where that would be too long, break
 * the rule, or be the name of other inputs too, it ends in a hash of the inputs.
 */
export function regionalName(
  base: string,
  { customer, region }: { customer?: string; region?: string },
  options: NameOptions = {},
): string {
  const { maxLength, badStart, badEnd } = limitsOf(options);
  if (typeof base !== "string" || [customer, region].some((part) => part !== undefined && typeof part !== "string"))
    throw new TypeError("regionalName takes strings. Call it inside apply() if one of them is an Output.");

  const joined = [base, customer, region].filter((part) => part !== undefined).join("-");
  // Only then do the hyphens tell where each part ends.
  const isUnambiguous = WORD.test(base) && WORD.test(customer ?? "") && WORDS.test(region ?? "");
  const isValid = joined.length <= maxLength && !badStart?.test(joined) && !badEnd?.test(joined);
  if (isUnambiguous && isValid && !ENDS_LIKE_A_HASH.test(joined)) return joined;

  const suffix = `-${hashOf(JSON.stringify([base, customer, region]))}`;
  const cut = (text: string): string => text.slice(0, maxLength - suffix.length).replace(/-$/, "") + suffix;
  const readable = (joined.toLowerCase().match(/[a-z0-9]+/g) ?? ["x"]).join("-");
  return badStart?.test(cut(readable)) ? cut(`x${readable}`) : cut(readable);
}

function limitsOf({ rule = "dns-1123-label", maxLength }: NameOptions): Limits {
  if (!Object.hasOwn(RULES, rule))
    throw new RangeError(`regionalName has no rule "${rule}". Use one of ${Object.keys(RULES).join(", ")}.`);
  if (maxLength === undefined) return RULES[rule];
  if (!Number.isInteger(maxLength) || maxLength < SHORTEST_LIMIT)
    throw new RangeError(`maxLength must be a whole number of at least ${SHORTEST_LIMIT}, to leave room for a hash.`);
  return { ...RULES[rule], maxLength: Math.min(maxLength, RULES[rule].maxLength) };
}

/** 64-bit FNV-1a, as a digit and nine letters or digits: about 50 bits. */
function hashOf(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return (hash % (10n * 36n ** 9n)).toString(36).padStart(10, "0");
}
