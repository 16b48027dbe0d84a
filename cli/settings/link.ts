import { InvalidArgumentError, Option } from "commander";
import { formatDuration } from "../../lib/model/duration.ts";
import { readDurationMs, wholeNumberReader } from "../flags.ts";

const HOUR_MS = 3_600_000;

export function hubLinkSettings(): Option[] {
  return [
    new Option(
      "--key-file <file>",
      "the CA, the encryption key and the first token; made at the first start (default: keys.json in the data folder)",
    ),
    addressSetting(
      "api",
      "the API port of every hub, or of their load balancer, as others dial it; it goes into join tokens and config.yaml (default: the host and --api-port)",
    ),
    addressSetting("agent", "the same for the agent port (default: the same host and --agent-port)"),
    new Option(
      "--certificate-lifetime <duration>",
      "how long an agent's certificate lasts; the agent renews it half-way (default: 24h)",
    ).argParser(durationReader(10_000, 720 * HOUR_MS)),
    new Option(
      "--admission-rate <agents>",
      "how many agents may connect to this hub in a second (default: 500)",
    ).argParser(wholeNumberReader(1, 100_000)),
    linkTimeoutSetting(),
  ];
}

export function agentLinkSettings(): Option[] {
  return [
    new Option(
      "--join-token <token>",
      'from "stackfleet cluster token"; needed at the first start only; give it as the variable',
    ),
    addressSetting("api", "the hubs' API port, in place of what the join token and the hubs say"),
    addressSetting("agent", "the same for their agent port"),
    linkTimeoutSetting(),
  ];
}

function addressSetting(port: string, description: string): Option {
  return new Option(`--${port}-address <host:port,...>`, description).argParser(readAddresses);
}

function linkTimeoutSetting(): Option {
  return new Option(
    "--link-timeout <duration>",
    "how soon a link that has gone silent is given up (default: 20s)",
  ).argParser(durationReader(2000, HOUR_MS));
}

export function readAddresses(text: string, earlier?: string): string {
  const addresses = text.split(",").map((item) => item.trim());
  const ports = addresses.map((address) => Number(/^(?:\[[\da-f:.]+\]|[-\w.]+):(\d+)$/i.exec(address)?.[1]));
  if (ports.every((port) => port >= 1 && port <= 65535)) return [earlier ?? [], addresses].flat().join();
  throw new InvalidArgumentError(
    "Expected host:port, such as hub.example.com:7400, or several with commas between them.",
  );
}

function durationReader(minMs: number, maxMs: number): (text: string) => number {
  return (text) => {
    const ms = readDurationMs(text);
    if (ms >= minMs && ms <= maxMs) return ms;
    throw new InvalidArgumentError(`Expected from ${formatDuration(minMs)} to ${formatDuration(maxMs)}.`);
  };
}
