#include "ingest/modules/parquet.h"

#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>

#include <algorithm>

extern "C" {
#include "base/error.h"
}

namespace {

constexpr int64_t library_bytes = 24 << 20; /* Arrow's code, as far as reading pages it in. */
constexpr int64_t buffer_bytes = 64 << 10;  /* For each column, in place of its whole row group. */
constexpr int64_t batch_bytes = 2 << 20;

/* A file's batches, and the pool that counts their memory. weir releases them before this. */
class FileBatches final : public arrow::RecordBatchReader {
  public:
    explicit FileBatches(int64_t *held_bytes) : held_bytes_(held_bytes) {}

    arrow::Status Open(const char *path) {
        ARROW_ASSIGN_OR_RAISE(auto file, arrow::io::ReadableFile::Open(path, &pool_));
        ARROW_ASSIGN_OR_RAISE(auto magic, file->ReadAt(0, 4));
        ARROW_RETURN_NOT_OK(file->Seek(0));
        auto options = arrow::ipc::IpcReadOptions::Defaults();
        options.memory_pool = &pool_;
        options.use_threads = false;
        if (magic->ToString() == "ARRO") {
            ARROW_ASSIGN_OR_RAISE(feather_, arrow::ipc::RecordBatchFileReader::Open(file, options));
            schema_ = feather_->schema();
        } else if (magic->ToString() == "\xFF\xFF\xFF\xFF") {
            ARROW_ASSIGN_OR_RAISE(stream_,
                                  arrow::ipc::RecordBatchStreamReader::Open(file, options));
            schema_ = stream_->schema();
        } else {
            ARROW_RETURN_NOT_OK(OpenParquet(file));
        }
        return arrow::Status::OK();
    }

    std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

    /* Arrow takes a file's offsets on trust, and so would weir. */
    arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch> *batch) override try {
        batch->reset();
        if (stream_) ARROW_RETURN_NOT_OK(stream_->ReadNext(batch));
        if (feather_ && next_ < feather_->num_record_batches()) {
            ARROW_ASSIGN_OR_RAISE(*batch, feather_->ReadRecordBatch(next_++));
        }
        /* Half as much again is for what malloc keeps between buffers. */
        *held_bytes_ = library_bytes + footer_bytes_ + pool_.max_memory() * 3 / 2;
        return *batch ? (*batch)->ValidateFull() : arrow::Status::OK();
    } catch (const std::bad_alloc &) {
        return arrow::Status::OutOfMemory("out of memory");
    } catch (const std::exception &error) {
        return arrow::Status::Invalid(error.what());
    }

  private:
    arrow::Status OpenParquet(const std::shared_ptr<arrow::io::RandomAccessFile> &file) {
        constexpr int64_t footer_copies = 8; /* Its size in memory, over its size on disk. */
        parquet::ReaderProperties reading(&pool_);
        reading.enable_buffered_stream();
        reading.set_buffer_size(buffer_bytes);
        reading.set_page_checksum_verification(true);
        parquet::arrow::FileReaderBuilder builder;
        ARROW_RETURN_NOT_OK(builder.Open(file, reading));
        const auto footer = builder.raw_reader()->metadata();
        footer_bytes_ = footer_copies * footer->size();
        parquet::ArrowReaderProperties batching(/*use_threads=*/false);
        batching.set_pre_buffer(false);
        batching.set_batch_size(BatchRows(*footer));
        ARROW_RETURN_NOT_OK(builder.memory_pool(&pool_)->properties(batching)->Build(&parquet_));
        ARROW_RETURN_NOT_OK(parquet_->GetSchema(&schema_));
        ARROW_ASSIGN_OR_RAISE(stream_, parquet_->GetRecordBatchReader());
        return arrow::Status::OK();
    }

    static int64_t BatchRows(const parquet::FileMetaData &footer) {
        int64_t row_bytes = std::max<int64_t>(footer.num_columns(), 1) * 8;
        for (int i = 0; i < footer.num_row_groups(); i++) {
            const auto group = footer.RowGroup(i);
            row_bytes = std::max(row_bytes, group->total_byte_size() /
                                                std::max<int64_t>(group->num_rows(), 1));
        }
        return std::clamp<int64_t>(batch_bytes / row_bytes, 16, 8192);
    }

    arrow::ProxyMemoryPool pool_{arrow::system_memory_pool()};
    std::unique_ptr<parquet::arrow::FileReader> parquet_;
    std::shared_ptr<arrow::ipc::RecordBatchFileReader> feather_;
    std::shared_ptr<arrow::RecordBatchReader> stream_;
    std::shared_ptr<arrow::Schema> schema_;
    int next_ = 0;
    int64_t footer_bytes_ = 0;
    int64_t *held_bytes_;
};

arrow::Status export_file(const char *path, ArrowArrayStream *stream, int64_t *held_bytes) try {
    auto batches = std::make_shared<FileBatches>(held_bytes);
    ARROW_RETURN_NOT_OK(batches->Open(path));
    return arrow::ExportRecordBatchReader(batches, stream);
} catch (const std::bad_alloc &) {
    return arrow::Status::OutOfMemory("out of memory");
} catch (const std::exception &error) {
    return arrow::Status::Invalid(error.what());
}

weir_status open_file(void * /*user*/, const char *path, ArrowArrayStream *stream,
                      int64_t *held_bytes, weir_error *err) {
    const arrow::Status status = export_file(path, stream, held_bytes);
    if (status.ok()) return WEIR_OK;
    if (status.IsOutOfMemory()) return weir_fail_memory(err);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s cannot be read (%.1000s); if it is damaged, fetch or write it again", path,
                     status.message().c_str());
}

} // namespace

extern "C" WEIR_API const weir_parquet_module weir_parquet;
const weir_parquet_module weir_parquet = {WEIR_RELEASE, {open_file, nullptr}};
