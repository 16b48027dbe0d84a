/** All of a stream. It fails as soon as there is too much, since a pipe or a device may never end. */
export async function readUpTo(stream: AsyncIterable<Buffer>, maxMib: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    checkSize((size += chunk.length), maxMib);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function checkSize(bytes: number, maxMib: number): void {
  if (bytes > maxMib * 2 ** 20) throw new Error(`it is larger than ${maxMib} MiB`);
}
