// A flag that a background thread sets ten times a second. Testing it costs a loop less than reading a clock would.
#pragma once

namespace lantern {

// Starts the thread if this process has none yet.
volatile bool* ticking_flag();

}  // namespace lantern
