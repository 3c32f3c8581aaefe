cmake_minimum_required(VERSION 3.16)
project(hello C CXX)

add_library(geometry geometry/area.c)
target_include_directories(geometry PUBLIC include)

add_executable(hello app/main.cpp)
target_link_libraries(hello geometry)
