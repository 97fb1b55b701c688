// Blocks that lie in files, for a process that works on more data than it may hold in memory.
#pragma once

namespace lantern {

// From now on, each block of at least so many bytes is a file without a name in that folder. Zero turns it off.
void spill_blocks(const char* folder, long least_bytes);

// Null if a block of this size is not to be spilled. Otherwise it holds zeros.
void* take_spilled_block(long bytes);
// Returns whether it was one.
bool return_spilled_block(void* start);

// Their pages then stop counting as the process's memory, until they are next used. No contents are lost.
void release_spilled_pages();

}  // namespace lantern
