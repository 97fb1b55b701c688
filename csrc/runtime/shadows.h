// Shadows: the memory in which a block's adjoints accumulate. A block has at most one for each level.
#pragma once

#include "pool.h"

namespace lantern {

// The block that keeps this one's shadow: a fork keeps its own at its level, and shares its origin's at others.
Block* shadow_keeper(Block* block, int level);

// Null if this run has not needed it.
Block* find_shadow(const Block* keeper, long epoch, int level);

// Makes it, as zeros, if this run has not needed it before. The keeper holds the reference.
Block* ensure_shadow(Pool& pool, Block* keeper, long epoch, int level);

Block* fork_block(Pool& pool, Block* origin, char* base, long bytes, int level);

// Copies a table and all the tables that it reaches. Each copy shares the shadows of its original.
Block* snapshot_tables(Pool& pool, Block* root);

}  // namespace lantern
