// The model `circles` as plain kernels. An agent is a position and its number. The order within a cell is left to chance.

constexpr float RADIUS = 2;

__device__ int along(float at, int side) { return min(max(int(at / RADIUS), 0), side - 1); }

__device__ int cell_of(float4 agent, int side) {
  return (along(agent.z, side) * side + along(agent.y, side)) * side + along(agent.x, side);
}

extern "C" __global__ void count_cells(const float4* agents, unsigned count, int side, unsigned* starts, unsigned* ranks) {
  const unsigned me = blockIdx.x * blockDim.x + threadIdx.x;
  if (me < count) ranks[me] = atomicAdd(&starts[cell_of(agents[me], side) + 1], 1);
}

// A thread for each line of cells, and then one for each cell.
extern "C" __global__ void add_lines(int side, unsigned* starts, unsigned* lines) {
  const int line = blockIdx.x * blockDim.x + threadIdx.x;
  if (line >= side * side) return;
  unsigned sum = 0;
  for (int x = 1; x <= side; x++) starts[line * side + x] = sum += starts[line * side + x];
  lines[line] = sum;
  atomicAdd(&lines[side * side + line / side], sum);
}

extern "C" __global__ void add_layers(int side, unsigned* starts, const unsigned* lines) {
  const int cell = blockIdx.x * blockDim.x + threadIdx.x, line = cell / side, layer = line / side;
  if (layer >= side) return;
  unsigned sum = 0;
  for (int before = 0; before < layer; before++) sum += lines[side * side + before];
  for (int before = layer * side; before < line; before++) sum += lines[before];
  starts[cell + 1] += sum;
}

extern "C" __global__ void sort_agents(const float4* agents, unsigned count, int side, const unsigned* starts,
                                       const unsigned* ranks, float4* sorted) {
  const unsigned me = blockIdx.x * blockDim.x + threadIdx.x;
  if (me < count) sorted[starts[cell_of(agents[me], side)] + ranks[me]] = agents[me];
}

extern "C" __global__ void move_agents(const float4* sorted, unsigned count, int side, const unsigned* starts, float4* agents) {
  const unsigned me = blockIdx.x * blockDim.x + threadIdx.x;
  if (me >= count) return;
  const float4 own = sorted[me];
  const int x = along(own.x, side), y = along(own.y, side), z = along(own.z, side);
  float4 force = {};
  float neighbours = 0;
  for (int layer = max(z - 1, 0); layer <= min(z + 1, side - 1); layer++) {
    for (int line = max(y - 1, 0); line <= min(y + 1, side - 1); line++) {
      const unsigned* cells = starts + (layer * side + line) * side;
      for (unsigned at = cells[max(x - 1, 0)], end = cells[min(x + 2, side)]; at < end; at++) {
        const float4 other = sorted[at];
        const float4 offset = {other.x - own.x, other.y - own.y, other.z - own.z, 0};
        const float square = offset.x * offset.x + offset.y * offset.y + offset.z * offset.z;
        if (square > 0 && square < RADIUS * RADIUS) {
          const float distance = sqrtf(square), pull = -0.05f * sinf(3.14159265f * distance) / distance;
          force = {force.x + pull * offset.x, force.y + pull * offset.y, force.z + pull * offset.z, 0};
          neighbours++;
        }
      }
    }
  }
  const float share = 1 / fmaxf(neighbours, 1);
  agents[me] = {own.x + share * force.x, own.y + share * force.y, own.z + share * force.z, own.w};
}
