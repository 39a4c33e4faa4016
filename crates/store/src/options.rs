//! How RocksDB is set up.

use rocksdb::{BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, Options};

/// Options under which blocks, indexes, filters and memtables all count against `memory_bytes`.
pub(crate) fn options(memory_bytes: usize) -> Options {
    let cache = Cache::new_lru_cache(memory_bytes);
    let memtable_bytes = (memory_bytes / 4).min(64 << 20);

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
    options.set_write_buffer_size(memtable_bytes);
    options.set_max_write_buffer_number(3);
    options.set_write_buffer_manager(
        &rocksdb::WriteBufferManager::new_write_buffer_manager_with_cache(
            memtable_bytes * 3,
            false,
            cache,
        ),
    );
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_max_open_files(512);
    // A compaction needs this much free disk while it runs.
    options.set_target_file_size_base(32 << 20);
    options.set_max_compaction_bytes(256 << 20);
    // A flush that leaves all its syncing to the end holds up the log's fsyncs.
    options.set_bytes_per_sync(1 << 20);
    options.set_log_level(rocksdb::LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(1 << 20);
    options
}
