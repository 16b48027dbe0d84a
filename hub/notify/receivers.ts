// Who is told, and in what form.
import { createHmac } from "node:crypto";
import { FleetError } from "../../lib/model/errors.ts";
import { digestOf } from "../../lib/model/json.ts";
import { NOTICE_TYPES, type Notice } from "../../lib/model/notice.ts";
import { clip, printable } from "../../lib/model/text.ts";
import { pagesOf } from "../store/store.ts";

const EVENTS_PER_POST = 100;
/** Slack refuses a message whose blocks hold more than about 13,000 characters. */
const SLACK = { notices: 10, characters: 900 };

export interface NotifyOptions {
  externalUrl?: string;
  /** These two hold URLs, with white space between them. */
  notifyWebhook?: string;
  notifySlack?: string;
  notifySecret?: string;
  /** Empty: every type. */
  notifyOn: string[];
  /** In milliseconds. */
  notifyEvery: number;
}

export interface Receiver {
  id: string;
  /** For logs and metrics, which must not show a URL's path. */
  label: string;
  url: URL;
  bodiesOf(notices: Notice[], at: Date): string[];
  headersOf(id: string, body: string): Record<string, string>;
}

type Link = (notice: Notice) => string | undefined;

export function receiversOf({
  externalUrl,
  notifyWebhook = "",
  notifySlack = "",
  notifySecret,
}: NotifyOptions): Receiver[] {
  const base = externalUrl === undefined ? undefined : readUrl(externalUrl, "--external-url");
  const link: Link = ({ page }) => base && new URL(page, base).href;
  const urlsIn = (text: string, flag: string): URL[] =>
    [...new Set(text.match(/\S+/g))].map((each) => readUrl(each, flag));
  return [
    ...urlsIn(notifyWebhook, "--notify-webhook").map((url) => webhook(url, keyIn(notifySecret), link)),
    ...urlsIn(notifySlack, "--notify-slack").map((url) => slack(url, link)),
  ];
}

/** Its errors leave the text out, which may be a credential. */
function readUrl(text: string, flag: string): URL {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new FleetError("invalid", `${flag} needs a URL that begins with https:// or http://.`);
  if (url.username || url.password)
    throw new FleetError("invalid", `${flag} takes no user or password in its URL. Put a token in its path or query.`);
  return url;
}

/** Standard Webhooks' libraries take the key in base64, after `whsec_`. */
function keyIn(secret: string | undefined): Buffer {
  const encoded = /^whsec_([a-z0-9+/]{32,}={0,2})$/i.exec(secret?.trim() ?? "")?.[1];
  if (encoded !== undefined) return Buffer.from(encoded, "base64");
  const fix = 'Set STACKFLEET_NOTIFY_SECRET="whsec_$(openssl rand -base64 32)", and give the receiver the same.';
  throw new FleetError("invalid", `--notify-webhook needs a secret: "whsec_" and 24 or more bytes in base64. ${fix}`);
}

function identify(kind: string, url: URL): Pick<Receiver, "id" | "label" | "url"> {
  return { id: digestOf([kind, url.href]).slice(0, 16), label: `${kind} ${url.host}`, url };
}

function webhook(url: URL, key: Buffer, link: Link): Receiver {
  return {
    ...identify("webhook", url),
    bodiesOf(notices, at) {
      const events = notices.map((notice) => {
        const { type, text, data } = notice;
        return { type, text, url: link(notice) ?? null, data };
      });
      return [...pagesOf(events, EVENTS_PER_POST)].map((some) => JSON.stringify({ timestamp: at, events: some }));
    },
    headersOf(id, body) {
      const timestamp = String(Math.floor(Date.now() / 1000));
      const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
      return { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": `v1,${signature}` };
    },
  };
}

function slack(url: URL, link: Link): Receiver {
  return { ...identify("slack", url), bodiesOf: (notices) => [slackMessage(notices, link)], headersOf: () => ({}) };
}

/** Programs' words go only into `plain_text`, where Slack finds no mention, link or markup. */
function slackMessage(notices: Notice[], link: Link): string {
  const urgent = notices.toSorted((a, b) => NOTICE_TYPES.indexOf(a.type) - NOTICE_TYPES.indexOf(b.type));
  const shown = new Set(urgent.slice(0, SLACK.notices));
  const textOf = (notice: Notice | undefined): string => clip(printable(notice?.text ?? ""), SLACK.characters);
  const section = (text: string): object => ({ type: "section", text: { type: "plain_text", text, emoji: false } });
  const blocks = notices
    .filter((notice) => shown.has(notice))
    .flatMap((notice) => {
      const url = link(notice);
      const elements = [{ type: "mrkdwn", text: `<${escapeForSlack(url ?? "")}|Open the dashboard>` }];
      return [section(textOf(notice)), ...(url === undefined ? [] : [{ type: "context", elements }])];
    });
  if (notices.length > shown.size)
    blocks.push(section(`And ${notices.length - shown.size} more. See "stackfleet status".`));
  return JSON.stringify({ text: escapeForSlack(textOf(urgent[0])), mrkdwn: false, unfurl_links: false, blocks });
}

function escapeForSlack(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
