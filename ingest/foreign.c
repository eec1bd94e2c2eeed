#include "ingest/foreign.h"

#include <string.h>

/* A file has the format if it has both the magic and the ending, either of which may be absent. */
typedef struct format {
    const char *magic;
    size_t magic_bytes, magic_at;
    const char *ending;
    const char *advice; /* Ends the sentence "FILE is ...". */
} format;

#define AT(offset, text) text, sizeof(text) - 1, offset
#define MAGIC(text) AT(0, text)
#define ANY MAGIC("")
#define ZIP MAGIC("PK\3\4")
#define OLE MAGIC("\xD0\xCF\x11\xE0")

#define AS_CSV "export the table as CSV"
#define BY_PANDAS(reader)                                                                          \
    "give weir.ingest the DataFrame from pandas." reader ", or export it as CSV"
#define BY_LIBRARY(library) "load it with " library ", and save the array with numpy.save"

static const char workbook[] = "an Excel workbook (.xlsx); save the sheet as CSV UTF-8";
static const char document[] = "a document; copy its table into a sheet, and save that as CSV";
static const char pickle[] = "a Python pickle, which weir never loads; save the array with "
                             "numpy.save, or the table as CSV";
static const char torch[] = "a PyTorch file, which weir never loads; save each tensor with "
                            "numpy.save, or a model's weights as safetensors for --init";
static const char r_data[] = "a file of R's (.rds or .RData); save the table with write.csv";
static const char stata[] = "a Stata file; " BY_PANDAS("read_stata");
static const char sas[] = "a SAS file; " BY_PANDAS("read_sas");
static const char duckdb[] = "a DuckDB database; give weir.ingest a query's result, or " AS_CSV;
static const char netcdf[] = "a classic netCDF file; convert it with `nccopy -k netCDF-4`";
static const char sound[] = "a sound file; " BY_LIBRARY("soundfile");
static const char video[] = "a video or sound file; save its frames as images, as ffmpeg can";
static const char json[] = "JSON; " AS_CSV;
static const char web_page[] = "a web page; download the raw file";

static const format binary_formats[] = {
    {OLE, ".xlsx",
     "an Excel workbook that has a password or is an .xls; save the sheet as CSV UTF-8"},
    {OLE, ".doc", document},
    {OLE, NULL, "an Excel workbook (.xls); save the sheet as CSV UTF-8"},
    {ZIP, ".xlsx", workbook},
    {ZIP, ".docx", document},
    {ZIP, ".pptx", document},
    {ZIP, ".odt", document},
    {ZIP, ".numbers", "a Numbers workbook; " AS_CSV},
    {ZIP, ".keras", "a Keras model, and not data; give the rows that it is to learn from"},
    {ZIP, ".pt", torch},
    {ZIP, ".pth", torch},
    {MAGIC("\x80\2\x8A\x0A\x6C\xFC\x9C\x46"), NULL, torch},
    {MAGIC("\x80\2"), NULL, pickle},
    {MAGIC("\x80\3"), NULL, pickle},
    {MAGIC("\x80\4"), NULL, pickle},
    {MAGIC("\x80\5"), NULL, pickle},
    {ANY, ".pkl", pickle}, /* The oldest protocols have no magic, and joblib compresses. */
    {ANY, ".pickle", pickle},
    {ANY, ".joblib", pickle},
    {AT(4, "\0\0\0\0{\""), NULL,
     "a safetensors file; give it to --init, or save a tensor with numpy.save"},
    {ANY, ".tfrecord", "a TFRecord file; " BY_LIBRARY("tf.data")},
    {ANY, ".tfrecords", "a TFRecord file; " BY_LIBRARY("tf.data")},
    {MAGIC("SQLite format 3\0"), NULL, "an SQLite database; " BY_PANDAS("read_sql")},
    {AT(8, "DUCK\x40\0"), NULL, duckdb},
    {AT(8, "DUCK"), ".duckdb", duckdb},
    {MAGIC("\0\1\0\0Standard "), NULL, "an Access database; " AS_CSV},
    {MAGIC("FEA1"), NULL, "a Feather file of version 1; " BY_PANDAS("read_feather")},
    {MAGIC("PARE"), ".parquet", "an encrypted Parquet file; save it without encryption"},
    {MAGIC("Obj\1"), NULL, "an Avro file; " AS_CSV},
    {MAGIC("ORC"), ".orc", "an ORC file; " BY_PANDAS("read_orc")},
    {MAGIC("X\n\0\0\0"), NULL, r_data},
    {MAGIC("RDX2\nX\n"), NULL, r_data},
    {MAGIC("RDX3\nX\n"), NULL, r_data},
    {ANY, ".rds", r_data}, /* They may be compressed in other ways than gzip. */
    {ANY, ".rda", r_data},
    {ANY, ".RData", r_data},
    {MAGIC("<stata_dta>"), NULL, stata},
    {AT(2, "\1\0"), ".dta", stata},
    {MAGIC("$FL2"), NULL, "an SPSS file; " BY_PANDAS("read_spss")},
    {MAGIC("$FL3"), NULL, "an SPSS file; " BY_PANDAS("read_spss")},
    {AT(12, "\xC2\xEA\x81\x60"), NULL, sas},
    {MAGIC("HEADER RECORD*******LIB"), NULL, sas},
    {MAGIC("MATLAB 5.0"), NULL,
     "a MATLAB file from before version 7.3; save it again with -v7.3, or " BY_LIBRARY(
         "scipy.io.loadmat")},
    {MAGIC("CDF\1"), NULL, netcdf},
    {MAGIC("CDF\2"), NULL, netcdf},
    {MAGIC("CDF\5"), NULL, netcdf},
    {MAGIC("\x0E\3\x13\1"), NULL, "an HDF4 file; convert it with `h4toh5`"},
    {MAGIC("SIMPLE  =     "), NULL, "a FITS file; " BY_LIBRARY("astropy")},
    {MAGIC("\x5C\1\0\0"), NULL, "a NIfTI volume; " BY_LIBRARY("nibabel")},
    {ANY, ".dcm", "a DICOM file; " BY_LIBRARY("pydicom")},
    {AT(8, "WAVEfmt "), NULL, sound},
    {MAGIC("fLaC\0"), NULL, sound},
    {MAGIC("OggS\0"), NULL, sound},
    {ANY, ".mp3", sound},
    {AT(8, "AVI LIST"), NULL, video},
    {AT(4, "ftypisom"), NULL, video},
    {AT(4, "ftypmp4"), NULL, video},
    {AT(4, "ftypqt"), NULL, video},
    {MAGIC("\x1A\x45\xDF\xA3"), NULL, video},
    {MAGIC("%PDF-"), NULL, "a PDF document; " AS_CSV},
    {MAGIC("7z\xBC\xAF\x27\x1C"), NULL, "a 7z archive; unpack it with `7z x`"},
    {MAGIC("Rar!\x1A\7"), NULL, "a RAR archive; unpack it with `unrar x`"},
};

/* A zip that has been renamed or piped is known by its first entry, whichever program wrote it. */
static const format first_entries[] = {
    {MAGIC("[Content_Types].xml"), NULL, workbook},
    {MAGIC("_rels/"), NULL, workbook},
    {MAGIC("docProps/"), NULL, workbook},
    {MAGIC("xl/"), NULL, workbook},
    {MAGIC("mimetypeapplication/vnd.oasis"), NULL,
     "an OpenDocument workbook (.ods); save the sheet as CSV UTF-8"},
    {MAGIC("archive/data.pkl"), NULL, torch},
};

/* These may follow a byte order mark and blank lines. */
static const format text_formats[] = {
    {MAGIC("{\""), NULL, json},
    {MAGIC("[{"), NULL, json},
    {MAGIC("{\n"), NULL, json},
    {MAGIC("[\n"), NULL, json},
    {MAGIC("{\r"), NULL, json},
    {MAGIC("[\r"), NULL, json},
    {MAGIC("["), ".json", json},
    {MAGIC("{\\rtf"), NULL, document},
    {MAGIC("<!DOCTYPE"), NULL, web_page},
    {MAGIC("<!doctype"), NULL, web_page},
    {MAGIC("<html"), NULL, web_page},
    {MAGIC("<HTML"), NULL, web_page},
    {MAGIC("<?xml"), NULL, "XML; " BY_PANDAS("read_xml")},
    {MAGIC("version https://"), NULL, "a Git LFS pointer; fetch the data with `git lfs pull`"},
};

#define PIPE(program)                                                                              \
    "compressed with " program "; unpack it, or pipe it in: " program                              \
    " -dc FILE | weir ingest - ..."

static const format compressors[] = {
    {MAGIC("\x28\xB5\x2F\xFD"), NULL, PIPE("zstd")},
    {MAGIC("\xFD\x37zXZ"), NULL, PIPE("xz")},
    {AT(4, "1AY&SY"), NULL, PIPE("bzip2")},
    {MAGIC("\4\x22\x4D\x18"), NULL, PIPE("lz4")},
    {MAGIC("\x5D\0\0"), ".lzma", PIPE("lzma")},
    {MAGIC("\x1F\x9D"), NULL, "compressed with compress (.Z); unpack it with `gzip -d`"},
};

static bool matches(const format *row, const char *name, const unsigned char *head,
                    size_t head_bytes) {
    const char *ending = strrchr(name, '.');
    if (row->ending && (!ending || strcasecmp(ending, row->ending) != 0)) return false;
    return head_bytes >= row->magic_at + row->magic_bytes &&
           memcmp(head + row->magic_at, row->magic, row->magic_bytes) == 0;
}

static weir_status look_up(const format *rows, int count, const char *name,
                           const unsigned char *head, size_t head_bytes, weir_error *err) {
    for (int i = 0; i < count; i++)
        if (matches(&rows[i], name, head, head_bytes))
            return weir_fail(err, WEIR_ERR_INPUT, "%s is %s", name, rows[i].advice);
    return WEIR_OK;
}

weir_status weir_foreign_check(const char *name, const unsigned char *head, size_t head_bytes,
                               weir_error *err) {
    enum { ENTRY_NAME_AT = 30 };
    if (head_bytes == 0) return WEIR_OK;
    WEIR_TRY(look_up(binary_formats, WEIR_COUNT(binary_formats), name, head, head_bytes, err));
    if (head_bytes > ENTRY_NAME_AT && memcmp(head, "PK\3\4", 4) == 0)
        return look_up(first_entries, WEIR_COUNT(first_entries), name, head + ENTRY_NAME_AT,
                       head_bytes - ENTRY_NAME_AT, err);
    size_t first = head_bytes >= 3 && memcmp(head, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    while (first < head_bytes && head[first] && strchr(" \r\n", head[first])) first++;
    return look_up(text_formats, WEIR_COUNT(text_formats), name, head + first, head_bytes - first,
                   err);
}

weir_status weir_foreign_check_compression(const char *name, const unsigned char *head,
                                           size_t head_bytes, weir_error *err) {
    return look_up(compressors, WEIR_COUNT(compressors), name, head, head_bytes, err);
}
