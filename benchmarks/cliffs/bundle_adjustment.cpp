// Each observation goes forward and then backward. It finds its camera's sine and cosine anew, as the Python does.
#include "twin.h"

namespace {
struct Vector {
    double x, y, z;
};

Vector operator+(Vector a, Vector b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
Vector operator*(Vector a, double s) { return {a.x * s, a.y * s, a.z * s}; }
double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
Vector cross(Vector a, Vector b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
Vector load(const double* from) { return {from[0], from[1], from[2]}; }

void add(double* to, Vector a) {
    to[0] += a.x;
    to[1] += a.y;
    to[2] += a.z;
}
}  // namespace

void twin(const Argument* args, double* __restrict out) {
    const double *weights = args[2].reals(), *seen = args[4].reals();
    const long* pairs = args[3].integers();
    double *d_points = out + args[0].size, *d_weights = d_points + args[1].size;
    std::fill(out, d_weights, 0.0);
    for (long o = 0; o < args[2].size; ++o) {
        const long c = pairs[2 * o], p = pairs[2 * o + 1];
        const double* camera = args[0].reals() + 11 * c;
        const Vector rotation = load(camera), x = load(args[1].reals() + 3 * p) + load(camera + 3) * -1;
        const double angle = std::sqrt(dot(rotation, rotation)), cos = std::cos(angle), sin = std::sin(angle);
        const double inverse = angle == 0 ? 1 : 1 / angle;
        const Vector axis = rotation * inverse, across = cross(axis, x);
        const double along = dot(axis, x);
        const Vector y = angle == 0 ? x + across : x * cos + across * sin + axis * (along * (1 - cos));
        const double u = y.x / y.z, v = y.y / y.z, r2 = u * u + v * v, w = weights[o];
        const double distortion = 1 + camera[9] * r2 + camera[10] * r2 * r2, scale = camera[6] * distortion;
        const double miss_u = u * scale + camera[7] - seen[2 * o], miss_v = v * scale + camera[8] - seen[2 * o + 1];

        double* d_camera = out + 11 * c;
        d_weights[o] = 2 * w * (miss_u * miss_u + miss_v * miss_v) - 4 * w * (1 - w * w);
        const double d_miss_u = 2 * w * w * miss_u, d_miss_v = 2 * w * w * miss_v;
        const double d_scale = d_miss_u * u + d_miss_v * v, d_distortion = d_scale * camera[6];
        d_camera[6] += d_scale * distortion;
        d_camera[7] += d_miss_u;
        d_camera[8] += d_miss_v;
        d_camera[9] += d_distortion * r2;
        d_camera[10] += d_distortion * r2 * r2;
        const double d_r2 = d_distortion * (camera[9] + 2 * camera[10] * r2);
        const double d_u = d_miss_u * scale + 2 * d_r2 * u, d_v = d_miss_v * scale + 2 * d_r2 * v;
        const Vector d_y = Vector{d_u, d_v, -(d_u * u + d_v * v)} * (1 / y.z);
        Vector d_x;
        if (angle == 0) {
            d_x = d_y + cross(d_y, rotation);
            add(d_camera, cross(x, d_y));
        } else {
            const double d_along = dot(d_y, axis) * (1 - cos), d_cos = dot(d_y, x) - dot(d_y, axis) * along;
            d_x = d_y * cos + cross(d_y, axis) * sin + axis * d_along;
            const Vector d_axis = cross(x, d_y) * sin + d_y * (along * (1 - cos)) + x * d_along;
            const double d_angle = cos * dot(d_y, across) - sin * d_cos - dot(d_axis, axis) * inverse;
            add(d_camera, d_axis * inverse + axis * d_angle);
        }
        add(d_points + 3 * p, d_x);
        add(d_camera + 3, d_x * -1);
    }
}
