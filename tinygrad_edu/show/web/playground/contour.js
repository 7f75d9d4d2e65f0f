// The line on which a grid of numbers changes its sign, by the method of marching squares.

/** A path through a `size` × `size` grid whose cells fill `axes`. */
export function zeroContour(numbers, size, axes) {
  const path = new Path2D();
  const crossings = [];
  const x = (column) => axes.left + ((column + 0.5) / size) * axes.width;
  const y = (row) => axes.top + ((row + 0.5) / size) * axes.height;

  /** Notes where the sign changes between a cell and its neighbour to the right or below. */
  function look(row, column, down, right) {
    const a = numbers[row * size + column];
    const b = numbers[(row + down) * size + column + right];
    if (a > 0 === b > 0) return;
    const share = a / (a - b);
    crossings.push(x(column + right * share), y(row + down * share));
  }

  for (let row = 0; row < size - 1; row++) {
    for (let column = 0; column < size - 1; column++) {
      look(row, column, 0, 1);
      look(row, column + 1, 1, 0);
      look(row + 1, column, 0, 1);
      look(row, column, 1, 0);
      while (crossings.length) {
        path.moveTo(...crossings.splice(0, 2));
        path.lineTo(...crossings.splice(0, 2));
      }
    }
  }
  return path;
}
