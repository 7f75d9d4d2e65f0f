// Saves the weights. Python wrote the file with `nn.save`, so only its numbers have to change.

import { element } from "../common.js";

/** A safetensors file is the length of a JSON header, that header, and the arrays' bytes. */
function fileWith(weights, { contents, entries }) {
  const file = new DataView(contents.slice(0));
  const dataAt = 8 + file.getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(contents.slice(8, dataAt)));
  for (const [name, firstWeight] of Object.entries(entries)) {
    const [begin, end] = header[name].data_offsets;
    const size = header[name].dtype === "F32" ? 4 : 8;
    for (let i = 0; i < (end - begin) / size; i++) {
      const address = dataAt + begin + i * size;
      if (size === 4) file.setFloat32(address, weights[firstWeight + i], true);
      else file.setFloat64(address, weights[firstWeight + i], true);
    }
  }
  return new Blob([file]);
}

export function downloadWeights({ state, setup }) {
  const link = element("a", "");
  link.href = URL.createObjectURL(fileWith(state.weights, setup.file));
  link.download = "weights.safetensors";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
