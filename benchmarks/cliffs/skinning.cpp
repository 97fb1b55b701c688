// Each frame goes forward and then backward. Every bone carries every vertex, and the matrices are dense.
#include <array>

#include "twin.h"

using Matrix = std::array<double, 16>;

struct Bone {
    Matrix turns[3], partial[4];  // partial[k] is the rest pose times the first k turns
    Matrix world, skin, d_world, d_skin;
};

static Matrix load(const double* from) {
    Matrix out;
    std::copy_n(from, 16, out.begin());
    return out;
}

static Matrix transposed(const Matrix& a) {
    Matrix out;
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) out[4 * i + j] = a[4 * j + i];
    return out;
}

static Matrix product(const Matrix& a, const Matrix& b, Matrix sum = {}) {
    for (int i = 0; i < 4; ++i)
        for (int k = 0; k < 4; ++k)
            for (int j = 0; j < 4; ++j) sum[4 * i + j] += a[4 * i + k] * b[4 * k + j];
    return sum;
}

static Matrix turn_about(int axis, double angle) {
    const int i = (axis + 1) % 3, j = (axis + 2) % 3;
    Matrix out = {};
    out[5 * axis] = out[15] = 1;
    out[5 * i] = out[5 * j] = std::cos(angle);
    out[4 * j + i] = std::sin(angle);
    out[4 * i + j] = -out[4 * j + i];
    return out;
}

static double angle_adjoint(int axis, const Matrix& turn, const Matrix& d_turn) {
    const int i = (axis + 1) % 3, j = (axis + 2) % 3;
    return turn[5 * i] * (d_turn[4 * j + i] - d_turn[4 * i + j]) - turn[4 * j + i] * (d_turn[5 * i] + d_turn[5 * j]);
}

void twin(const Argument* args, double* __restrict out) {
    const long frames = args[0].shape[0], count = args[1].size, vertices = args[4].shape[0];
    const double *angles = args[0].reals(), *rest = args[2].reals(), *unbind = args[3].reals();
    const double *weights = args[4].reals(), *mesh = args[5].reals(), *targets = args[6].reals();
    const long* parents = args[1].integers();
    std::vector<Bone> bones(count);
    for (long f = 0; f < frames; ++f) {
        for (long b = 0; b < count; ++b) {
            Bone& bone = bones[b];
            bone.partial[0] = load(rest + 16 * b);
            for (int axis = 0; axis < 3; ++axis) {
                bone.turns[axis] = turn_about(axis, angles[(f * count + b) * 3 + axis]);
                bone.partial[axis + 1] = product(bone.partial[axis], bone.turns[axis]);
            }
            bone.world = parents[b] < 0 ? bone.partial[3] : product(bones[parents[b]].world, bone.partial[3]);
            bone.skin = product(bone.world, load(unbind + 16 * b));
            bone.d_world = bone.d_skin = {};
        }

        for (long v = 0; v < vertices; ++v) {
            const double x[4] = {mesh[4 * v], mesh[4 * v + 1], mesh[4 * v + 2], mesh[4 * v + 3]};
            double position[3] = {}, d_position[3];
            for (long b = 0; b < count; ++b) {
                for (int i = 0; i < 3; ++i) {
                    const double* row = &bones[b].skin[4 * i];
                    const double carried = row[0] * x[0] + row[1] * x[1] + row[2] * x[2] + row[3] * x[3];
                    position[i] += weights[v * count + b] * carried;
                }
            }
            for (int i = 0; i < 3; ++i) d_position[i] = 2 * (position[i] - targets[(f * vertices + v) * 3 + i]);
            for (long b = 0; b < count; ++b) {
                for (int i = 0; i < 3; ++i) {
                    const double d_carried = weights[v * count + b] * d_position[i];
#pragma omp simd
                    for (int j = 0; j < 4; ++j) bones[b].d_skin[4 * i + j] += d_carried * x[j];
                }
            }
        }

        for (long b = count; b--;) {
            Bone& bone = bones[b];
            Matrix d_local = product(bone.d_skin, transposed(load(unbind + 16 * b)), bone.d_world);
            if (parents[b] >= 0) {
                Bone& parent = bones[parents[b]];
                parent.d_world = product(d_local, transposed(bone.partial[3]), parent.d_world);
                d_local = product(transposed(parent.world), d_local);
            }
            for (int axis = 3; axis--;) {
                const Matrix d_turn = product(transposed(bone.partial[axis]), d_local);
                out[(f * count + b) * 3 + axis] = angle_adjoint(axis, bone.turns[axis], d_turn);
                d_local = product(d_local, transposed(bone.turns[axis]));
            }
        }
    }
}
