/* The seed of Lua's string hash. build.rs says why it is replaced. */

#include <stdint.h>
#include <string.h>

/* Lua hashes all of a shorter string itself. Those keep their stock hash, and so their order in
   tables. */
#define SAMPLED_FROM_BYTES 32

static unsigned int hash_seed(const char *bytes, size_t len) {
  uint64_t hash = len, word;
  size_t at;
  if (len < SAMPLED_FROM_BYTES) return (unsigned int)len;
  for (at = 0; at < len; at += sizeof word) {
    /* The last word may overlap the one before it. */
    memcpy(&word, bytes + (len - at < sizeof word ? len - sizeof word : at), sizeof word);
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash ^= hash >> 32;
  }
  return (unsigned int)hash;
}
