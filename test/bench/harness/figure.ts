// A figure beside its baseline, and how it is printed.

export interface Series {
  name: string;
  /** One for each repetition, or for each process. */
  samples: number[];
}

/** `faster` and `within` bound the ratio of the medians, and `atMost` the median itself. */
export type Target = { faster: number } | { within: number } | { atMost: number };

export interface Figure {
  name: string;
  unit: string;
  samples: number[];
  /** Measured in the same run, in the same unit. */
  baseline: Series;
  target?: Target;
  /** What else a reader needs: what is simulated, and where the time went. */
  notes?: string[];
}

export function quantile(samples: readonly number[], share: number): number {
  if (samples.length === 0) throw new Error("There are no samples.");
  const sorted = samples.toSorted((a, b) => a - b);
  const at = share * (sorted.length - 1);
  return sorted[Math.floor(at)]! * (1 - (at % 1)) + sorted[Math.ceil(at)]! * (at % 1);
}

export function median(samples: readonly number[]): number {
  return quantile(samples, 0.5);
}

/** Three significant digits, and every digit before the point. */
export function rounded(value: number): string {
  return value.toLocaleString("en-US", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export function isMet({ samples, baseline, target }: Figure): boolean | undefined {
  if (!target) return undefined;
  const [ours, theirs] = [median(samples), median(baseline.samples)];
  if ("faster" in target) return ours * target.faster <= theirs;
  return ours <= ("within" in target ? theirs * target.within : target.atMost);
}

export function describeFigure(figure: Figure): string {
  const { name, unit, samples, baseline, target, notes = [] } = figure;
  const rows = [
    ["stackfleet", describeSamples(samples, unit)],
    ["baseline", `${describeSamples(baseline.samples, unit)}: ${baseline.name}`],
    ["ratio", describeRatio(figure)],
    ...(target ? [["target", `${describeTarget(target, unit)}: ${isMet(figure) ? "met" : "MISSED"}`]] : []),
    ...notes.map((note) => ["", note]),
  ];
  return [name, ...rows.map(([label, text]) => `  ${label!.padEnd(10)}  ${text}`)].join("\n");
}

function describeSamples(samples: readonly number[], unit: string): string {
  const range = `${rounded(Math.min(...samples))} to ${rounded(Math.max(...samples))}`;
  return `${rounded(median(samples))} ${unit} (${samples.length === 1 ? "one sample" : `${range}, ${samples.length} samples`})`;
}

/** Its spread pairs the best of one side with the worst of the other. */
function describeRatio({ samples, baseline, target }: Figure): string {
  const isSpeedUp = target !== undefined && "faster" in target;
  const [above, below] = isSpeedUp ? [baseline.samples, samples] : [samples, baseline.samples];
  if (Math.min(...below) === 0) return "none, since a sample is 0";
  const ratio = `${rounded(median(above) / median(below))} times ${isSpeedUp ? "faster" : "the baseline"}`;
  if (above.length + below.length === 2) return ratio;
  return `${ratio} (${rounded(Math.min(...above) / Math.max(...below))} to ${rounded(Math.max(...above) / Math.min(...below))})`;
}

function describeTarget(target: Target, unit: string): string {
  if ("faster" in target) return `${target.faster} times faster`;
  return "within" in target ? `within ${target.within} times` : `at most ${rounded(target.atMost)} ${unit}`;
}
