// Python stores binary data once, compressed, and refers to it by number.

/** A setup with the data itself in place of those numbers. */
export async function unpackSetup(setup, blobs) {
  async function bytes(number) {
    const compressed = Uint8Array.from(atob(blobs[number]), (letter) => letter.charCodeAt(0));
    const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
    return await new Response(stream).arrayBuffer();
  }

  async function floats(number) {
    return new Float64Array(await bytes(number));
  }

  async function program({ code, memory, start, cells }) {
    const tables = {};
    for (const [name, number] of Object.entries(cells)) tables[name] = await bytes(number);
    return { code: await bytes(code), memory: await bytes(memory), start, cells: tables };
  }

  return {
    ...setup,
    step: await program(setup.step),
    forward: await program(setup.forward),
    starts: await Promise.all(setup.starts.map(floats)),
    file: { ...setup.file, contents: await bytes(setup.file.contents) },
    X: await floats(setup.X),
    targets: await floats(setup.targets),
    heldOut: new Uint8Array(await bytes(setup.heldOut)),
    labels: setup.classes ? new Uint8Array(await bytes(setup.labels)) : [],
  };
}
