#include "proto/file_type.h"

#include <sys/stat.h>

const file_type_t *file_type_of(int64_t mode)
{
    static const file_type_t types[] = {
        {S_IFREG, '-', "file"},   {S_IFDIR, 'd', "directory"}, {S_IFLNK, 'l', "symlink"},
        {S_IFIFO, 'p', "fifo"},   {S_IFSOCK, 's', "socket"},   {S_IFCHR, 'c', "device"},
        {S_IFBLK, 'b', "device"}, {0, '?', "unknown"},
    };
    const file_type_t *type = types;
    while (type->bits && type->bits != (mode & S_IFMT))
        type++;
    return type;
}
