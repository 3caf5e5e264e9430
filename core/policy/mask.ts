/** Anything shorter, such as `true` or `8080`, is too common in other text to replace and too short to be a secret. */
export const SHORTEST_SECRET = 6;

/** In longer base64 text a value has one of three spellings, and its neighbours decide the characters at each end. */
function base64Forms(value: string): string[] {
  const bytes = Buffer.from(value);
  const inner = [0, 1, 2].map((shift) =>
    Buffer.concat([Buffer.alloc(shift), bytes])
      .toString("base64")
      .slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes.length) * 4) / 3)),
  );
  const whole = [value, `${value}\n`].map((text) => Buffer.from(text).toString("base64"));
  const wrapped = whole.flatMap((text) => text.match(/.{1,76}/g) ?? []);
  const urlSafe = inner.map((text) => text.replaceAll("+", "-").replaceAll("/", "_"));
  return [...whole, ...wrapped, ...inner, ...urlSafe, bytes.toString("base64url")];
}

function formsOf(value: string): string[] {
  if (value.length < SHORTEST_SECRET) return [];
  const json = JSON.stringify(value).slice(1, -1);
  const forms = [
    value,
    ...value.split(/[\r\n]/).map((line) => line.trim()),
    ...base64Forms(value),
    encodeURIComponent(value.toWellFormed()),
    new URLSearchParams({ "": value }).toString().slice(1),
    json,
    json.replaceAll("/", "\\/"),
    json.replace(/[\u0080-\uffff]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`),
    /^[\w+.-]+:\/\/[^/:@]*:([^/]+)@/.exec(value)?.[1] ?? "",
  ];
  return [...new Set(forms)].filter((form) => form.length >= SHORTEST_SECRET);
}

/** Replaces each value with `[NAME]`: as it is, line by line, as a URL's password, and in base64, URL or JSON form. */
export function masker(values: Record<string, string>): (text: string) => string {
  const forms = Object.entries(values).flatMap(([name, value]) => formsOf(value).map((form) => ({ name, form })));
  return (text) => {
    // All are found before any is replaced, so values that overlap leave nothing of each other behind.
    const found = [];
    for (const { name, form } of forms) {
      for (let start = text.indexOf(form); start >= 0; start = text.indexOf(form, start + form.length)) {
        found.push({ name, start, end: start + form.length });
      }
    }
    let masked = "";
    let done = 0;
    for (const { name, start, end } of found.sort((a, b) => a.start - b.start || b.end - a.end)) {
      if (end <= done) continue;
      masked += `${text.slice(done, start)}[${name}]`;
      done = end;
    }
    return masked + text.slice(done);
  };
}

const SECRET_NAME = /KEY|TOKEN|SECRET|PASS|PWD|AUTH|CREDENTIAL/i;
/** Such as `production`, or the `postgres` of a local database's URL. Code could not be written without them. */
const ORDINARY_WORD = /^[a-z]{1,12}$/;

/** Names a variable whose value, in a form that is masked or in UTF-16, is in `content` and was not in `before`. */
export function secretFinder(values: Record<string, string>): (content: Buffer, before?: Buffer) => string | undefined {
  const secrets = Object.entries(values).flatMap(([name, value]) =>
    formsOf(value)
      .filter((form) => SECRET_NAME.test(name) || !ORDINARY_WORD.test(form))
      // Without its last zero, UTF-16 is found in either byte order.
      .flatMap((form) => [Buffer.from(form), Buffer.from(form, "utf16le").subarray(0, -1)])
      .map((bytes) => ({ name, bytes })),
  );
  return (content, before) => secrets.find(({ bytes }) => content.includes(bytes) && !before?.includes(bytes))?.name;
}

const SECRET_SHAPES = [
  /-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----[\s\S]*?(?:-----END [A-Z ]{0,60}-----|$)/,
  /(?<![\w-])sk-[\w-]{20,}/,
  /\b[rs]k_(?:live|test)_\w{16,}/,
  /\b(?:gh[oprsu]|github_pat|npm|hf)_[A-Za-z0-9]{20}\w*/,
  /\b(?:glpat-|pypi-AgE|AIza)[\w-]{20,}/,
  /\bxox[abeprs]-[\w-]{10,}/,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*/,
  /(?<=\bBearer )[\w.~+/-]{20,}=*/,
  /(?<=:\/\/[^\s/:@]{0,100}:)[^\s/@]+(?=@)/,
];
const LIKELY_SECRET = new RegExp(SECRET_SHAPES.map((shape) => shape.source).join("|"), "g");

/** Replaces what looks like a token, a private key or a URL's password, in text that outlives its run. */
export const maskLikelySecrets = (text: string): string => text.replace(LIKELY_SECRET, "[secret]");
