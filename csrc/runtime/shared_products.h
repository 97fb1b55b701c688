// The products of a few fixed matrices with vectors that are handed in one at a time, and multiplied many at once.
//
// No result depends on the other vectors that it was computed with.
#pragma once

#include <variant>
#include <vector>

#include "pool.h"
#include "products.h"

namespace lantern {

template <class T> struct VectorProduct {
    T* out;
    Matrix<T> matrix, vector;
    bool chained;
};

using AnyVectorProduct = std::variant<VectorProduct<float>, VectorProduct<double>>;

bool have_one_matrix(const AnyVectorProduct& a, const AnyVectorProduct& b);

// A matrix must stay where it is, and as it is, for as long as this lives.
class SharedProducts {
  public:
    explicit SharedProducts(Pool& pool) : pool_(pool) {}
    SharedProducts(const SharedProducts&) = delete;
    ~SharedProducts();

    // They all have one matrix.
    void multiply(const std::vector<const AnyVectorProduct*>& products);

  private:
    struct Packed {
        AnyVectorProduct example;
        Block* panels;
    };

    template <class T> const T* panels_for(const AnyVectorProduct& product);

    Pool& pool_;
    std::vector<Packed> packed_;
};

}  // namespace lantern
