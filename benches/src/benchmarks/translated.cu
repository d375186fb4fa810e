// `simulate` of translated.rs as a CUDA programmer would write it: the same results, no checks.

struct Body {
    float position[3], velocity[3];
};

extern "C" __global__ void simulate(const Body* __restrict__ bodies, const float4* __restrict__ stars,
                                    unsigned star_count, unsigned steps, Body* __restrict__ out,
                                    unsigned count) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    Body body = bodies[index];
    for (unsigned step = 0; step < steps; ++step) {
        float ax = 0.0f, ay = 0.0f, az = 0.0f;
        for (unsigned i = 0; i < star_count; ++i) {
            const float4 star = stars[i];
            const float x = star.x - body.position[0];
            const float y = star.y - body.position[1];
            const float z = star.z - body.position[2];
            const float square = fmaf(x, x, fmaf(y, y, z * z)) + 0.01f;
            const float pull = star.w / (square * sqrtf(square));
            ax = fmaf(x, pull, ax);
            ay = fmaf(y, pull, ay);
            az = fmaf(z, pull, az);
        }
        const float a[3] = {ax, ay, az};
        for (int axis = 0; axis < 3; ++axis) {
            body.velocity[axis] = fmaf(a[axis], 0.001f, body.velocity[axis]);
            body.position[axis] = fmaf(body.velocity[axis], 0.001f, body.position[axis]);
        }
    }
    out[index] = body;
}
