/* Errors, short texts and allocation. A C function that can fail returns false
 * or NULL, and says why in a cg_Error that its caller passes. */
#ifndef CG_ERROR_H
#define CG_ERROR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* To MinGW, plain "printf" means Microsoft's formats, which it does not use. */
#if defined _WIN32 && !defined __clang__
#define CG_PRINTF(n) __attribute__((format(gnu_printf, (n), (n) + 1)))
#else
#define CG_PRINTF(n) __attribute__((format(printf, (n), (n) + 1)))
#endif

typedef struct {
  int code; /* The CUDA driver's result code, or 0. */
  char text[4096];
} cg_Error;

/* The first replaces the text and clears the code. The second adds text. */
CG_PRINTF(2) void cg_set_error(cg_Error *err, const char *format, ...);
CG_PRINTF(2) void cg_append(cg_Error *err, const char *format, ...);

/* Sets an error and gives false. As a macro, it lets the compiler see that. */
#define cg_fail(...) (cg_set_error(__VA_ARGS__), false)

/* These give system memory, to be freed with free. cg_new zeroes its memory. */
void *cg_new(size_t count, size_t size, cg_Error *err);
char *cg_strdup(const char *text, cg_Error *err);

/* Zeroes a struct on a hot path. For a size that it knows, the compiler would
 * use an instruction that takes several times as long to start as memset does.
 */
void cg_zero(void *memory, size_t size);

/* Makes room for one more item in a list of 'count', and gives the list, which
 * may have moved. After a failure the old list is still valid. */
void *cg_grow(void *list, size_t count, size_t size, cg_Error *err);

/* A short string that is passed by value, so that nothing needs freeing. Use a
 * result within one statement, as in puts(cg_bytes_text(n).text). */
typedef struct {
  char text[176];
} cg_Text;

CG_PRINTF(1) cg_Text cg_text(const char *format, ...);
cg_Text cg_bytes_text(uint64_t bytes);

#endif
