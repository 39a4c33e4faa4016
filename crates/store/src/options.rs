//! How RocksDB is set up.

use rocksdb::{BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, Options};

use crate::{Result, blobs};

/// A memtable takes at most the disk's size divided by this. A compaction needs room for its output
/// before it frees its input, which with the sizes below is about 29 memtables at worst, blob files
/// included. This divisor keeps that room under a quarter of the disk.
const MEMTABLES_PER_DISK: u64 = 128;

fn memtable_bytes(memory_bytes: usize, disk_bytes: u64) -> u64 {
    (memory_bytes as u64 / 4).min(disk_bytes / MEMTABLES_PER_DISK).clamp(64 << 10, 64 << 20)
}

/// The size at which a state's buffer drains.
pub(crate) fn buffer_bytes(memory_bytes: usize, disk_bytes: u64) -> usize {
    (memtable_bytes(memory_bytes, disk_bytes) as usize / 8).min(4 << 20)
}

/// Options under which blocks, indexes, filters and memtables all count against `memory_bytes`.
pub(crate) fn options(memory_bytes: usize, disk_bytes: u64) -> Result<Options> {
    let cache = Cache::new_lru_cache(memory_bytes);
    let memtable_bytes = memtable_bytes(memory_bytes, disk_bytes);

    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&cache);
    table.set_block_size(16 << 10);
    table.set_bloom_filter(10.0, false);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(memtable_bytes as usize);
    options.set_max_write_buffer_number(3);
    // Searching a memtable for a key that it lacks costs more than this filter does.
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_write_buffer_manager(
        &rocksdb::WriteBufferManager::new_write_buffer_manager_with_cache(
            memtable_bytes as usize * 3,
            false,
            cache.clone(),
        ),
    );
    // Flushes are not compressed: their output is soon rewritten or, in a queue, soon deleted.
    options.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
    options.set_max_open_files(512);
    // Tables are kept small because, while a backlog grows, each compaction rewrites the table that
    // holds the backlog's latest references to blobs.
    options.set_target_file_size_base(memtable_bytes / 8);
    options.set_target_file_size_multiplier(2);
    options.set_max_bytes_for_level_base(4 * memtable_bytes);
    options.set_max_compaction_bytes(6 * memtable_bytes);
    options.set_level_zero_slowdown_writes_trigger(10);
    options.set_level_zero_stop_writes_trigger(12);
    options.set_manifest_preallocation_size(64 << 10);
    // Sync while writing, since one large sync at the end of a flush delays the Raft log's fsyncs.
    options.set_bytes_per_sync(1 << 20);
    options.set_log_level(rocksdb::LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(1 << 20);
    // After each range deletion, the next read sorts all those in the memtable again.
    let mut options = options.get_options_from_string("memtable_max_range_deletions=1000")?;
    // A batch's keys are in order, so each search of the memtable can start from the last one's place.
    let options =
        options.get_options_from_string("memtable_insert_with_hint_prefix_extractor=capped:1")?;
    blobs::enable(options, memtable_bytes, &cache)
}
