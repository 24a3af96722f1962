// node search.js DIRECTORY EF_SEARCH
// Indexes DIRECTORY/vectors.f32 with ruvector, then prints the time and the matches of each
// search in DIRECTORY/queries.f32.
const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { VectorDB, isNative } = require("ruvector");

const DIMENSIONS = 34;
const [directory, efSearch] = process.argv.slice(2);

function rows(name) {
  const numbers = new Float32Array(new Uint8Array(readFileSync(join(directory, name))).buffer);
  return Array.from({ length: numbers.length / DIMENSIONS }, (_, row) =>
    numbers.slice(row * DIMENSIONS, (row + 1) * DIMENSIONS),
  );
}

async function main() {
  if (!isNative()) throw new Error("ruvector's native module did not load");
  const vectors = rows("vectors.f32");
  const queries = rows("queries.f32");
  const database = new VectorDB({
    dimensions: DIMENSIONS,
    distanceMetric: "euclidean",
    storagePath: join(directory, "ruvector.db"),
    hnsw: { m: 16, efConstruction: 100, efSearch: Number(efSearch), maxElements: vectors.length },
  });
  await database.insertBatch(vectors.map((vector, row) => ({ id: String(row), vector })));

  for (const vector of queries) await database.search({ vector, k: 10 }); // warm-up
  const milliseconds = [];
  const matches = [];
  for (const vector of queries) {
    const began = performance.now();
    const found = await database.search({ vector, k: 10 });
    milliseconds.push(performance.now() - began);
    matches.push(found.map((match) => Number(match.id)));
  }
  console.log(JSON.stringify({ milliseconds, matches }));
}

main();
