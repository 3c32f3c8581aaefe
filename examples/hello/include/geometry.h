#ifndef GEOMETRY_H
#define GEOMETRY_H

#ifdef __cplusplus
extern "C" {
#endif

int rectangle_area(int width, int height);

#ifdef __cplusplus
}
#endif

#endif
