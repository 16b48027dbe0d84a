import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../lib/model/errors.ts";
import { printable } from "../../lib/model/text.ts";
import { pathOf } from "./address.ts";
import { readStream } from "./api.ts";
import { Failure } from "./parts.tsx";

const CHARACTERS_KEPT = 200_000;

/** The latest run's, as it is written. A log that broke off is read again when `version` changes. */
export function Log({ id, version }: { id: string; version: string }): VNode {
  const [{ text, error }, setLog] = useState<{ text: string; error?: string }>({ text: "" });
  const frame = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useEffect(() => {
    const ended = new AbortController();
    let read = "";
    readStream(`${pathOf("logs", id)}?follow=true`, ended.signal, (more) => {
      read = (read + more).slice(-CHARACTERS_KEPT);
      setLog({ text: read });
    }).catch((failure: unknown) => {
      if (!ended.signal.aborted)
        setLog((log) => ({ ...log, error: `The log could not be read to its end: ${messageOf(failure)}` }));
    });
    return () => ended.abort();
  }, [id, version]);
  useLayoutEffect(() => {
    if (isAtEnd.current) frame.current?.scrollTo(0, frame.current.scrollHeight);
  }, [text]);
  const noteScroll = ({
    currentTarget: { scrollHeight, scrollTop, clientHeight },
  }: {
    currentTarget: HTMLElement;
  }): void => {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < 8;
  };
  return (
    <>
      <Failure of={error} />
      {text.length === CHARACTERS_KEPT && <p class="faint">This is only its end. "stackfleet logs" gives more.</p>}
      <pre class="log" ref={frame} role="region" aria-label="Log" tabIndex={0} onScroll={noteScroll}>
        {printable(text)}
      </pre>
    </>
  );
}
